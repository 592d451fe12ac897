// void increment(int *values), for one wave of gfx1151.
  .text
  .globl increment
  .p2align 8
  .type increment,@function
increment:
  s_load_b64 s[0:1], s[0:1], 0
  v_lshlrev_b32 v0, 2, v0
  s_waitcnt lgkmcnt(0)
  global_load_b32 v1, v0, s[0:1]
  s_waitcnt vmcnt(0)
  v_add_nc_u32 v1, 1, v1
  global_store_b32 v0, v1, s[0:1]
  s_endpgm

  .rodata
  .p2align 6
  .amdhsa_kernel increment
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 8
    .amdhsa_next_free_vgpr 2
    .amdhsa_next_free_sgpr 2
    .amdhsa_wavefront_size32 1
  .end_amdhsa_kernel

  .amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: increment
    .symbol: increment.kd
    .args: [{.name: values, .offset: 0, .size: 8, .value_kind: global_buffer}]
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .max_flat_workgroup_size: 32
    .wavefront_size: 32
    .sgpr_count: 2
    .vgpr_count: 2
  .end_amdgpu_metadata
