// A kernel of any length: a loop around STEPS copies of one KIND of step, as steps.hip has for other
// kinds. Clang would take minutes over these. v0 is the thread's number and v1 its value.
  .macro arithmetic n
  v_lshrrev_b32 v2, 7, v1
  v_xor_b32 v1, v2, v1
  v_mul_lo_u32 v1, 0x9e3779b1, v1
  v_add_nc_u32 v1, \n, v1
  .endm

  .macro branches n
  v_and_b32 v2, 1 << (\n % 8), v1
  s_mov_b32 s9, exec_lo
  v_cmpx_ne_u32 0, v2
  s_cbranch_execz 1f
  v_add_nc_u32 v2, \n, v0
  v_and_b32 v2, 255, v2
  v_lshlrev_b32 v2, 2, v2
  global_load_b32 v2, v2, s[6:7]
  s_waitcnt vmcnt(0)
  v_add_nc_u32 v1, v2, v1
1:
  s_or_b32 exec_lo, exec_lo, s9
  arithmetic \n
  .endm

  .macro loops n
  v_and_b32 v3, 3, v1
  s_mov_b32 s9, exec_lo
  v_cmpx_ne_u32 0, v3
  s_cbranch_execz 2f
  s_mov_b32 s10, 0
1:
  v_lshrrev_b32 v2, 24, v1
  v_add_nc_u32 v3, -1, v3
  v_lshlrev_b32 v2, 2, v2
  v_cmp_eq_u32 vcc_lo, 0, v3
  global_load_b32 v2, v2, s[6:7]
  s_or_b32 s10, vcc_lo, s10
  s_waitcnt vmcnt(0)
  v_mad_u64_u32 v[1:2], null, v1, 3, v[2:3]
  s_and_not1_b32 exec_lo, exec_lo, s10
  s_cbranch_execnz 1b
  s_or_b32 exec_lo, exec_lo, s10
2:
  s_or_b32 exec_lo, exec_lo, s9
  arithmetic \n
  .endm

  .macro barriers n
  v_lshlrev_b32 v2, 2, v0
  ds_store_b32 v2, v1
  s_waitcnt lgkmcnt(0)
  s_barrier
  v_xor_b32 v2, 4 * (\n % 64), v2
  ds_load_b32 v2, v2
  s_waitcnt lgkmcnt(0)
  s_barrier
  v_add_nc_u32 v1, v2, v1
  arithmetic \n
  .endm

  .text
  .globl steps
  .p2align 8
  .type steps,@function
steps:
  s_load_b128 s[4:7], s[0:1], 0
  s_load_b32 s8, s[0:1], 16
  v_lshlrev_b32 v1, 2, v0
  s_waitcnt lgkmcnt(0)
  global_load_b32 v1, v1, s[6:7]
  s_waitcnt vmcnt(0)
.Lround:
  .set step, 0
  .rept STEPS
  KIND step
  .set step, step + 1
  .endr
  s_add_i32 s8, s8, -1
  s_cmp_eq_u32 s8, 0
  s_cbranch_scc1 .Ldone
  s_getpc_b64 s[0:1]  // the loop may be too long for a branch
.Lhere:
  s_sub_u32 s0, s0, .Lhere - .Lround
  s_subb_u32 s1, s1, 0
  s_setpc_b64 s[0:1]
.Ldone:
  v_lshl_add_u32 v0, s2, 6, v0
  v_lshlrev_b32 v0, 2, v0
  global_store_b32 v0, v1, s[4:5]
  s_endpgm
  .size steps, . - steps

  .rodata
  .p2align 6
  .amdhsa_kernel steps
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 20
    .amdhsa_group_segment_fixed_size 256
    .amdhsa_next_free_vgpr 4
    .amdhsa_next_free_sgpr 11
    .amdhsa_wavefront_size32 1
  .end_amdhsa_kernel

  .amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {.name: steps, .symbol: steps.kd, .kernarg_segment_size: 20, .kernarg_segment_align: 8,
     .args: [{.offset: 0, .size: 8, .value_kind: global_buffer},
             {.offset: 8, .size: 8, .value_kind: global_buffer},
             {.offset: 16, .size: 4, .value_kind: by_value}],
     .group_segment_fixed_size: 256, .private_segment_fixed_size: 0,
     .max_flat_workgroup_size: 64, .wavefront_size: 32, .sgpr_count: 11, .vgpr_count: 4}
  .end_amdgpu_metadata
