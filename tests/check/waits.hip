// Missing waits and wait states, which only inline assembly and bare barriers can have.
#include "cases.h"

#if defined(__GFX9__) || defined(__GFX10__)
#define LOAD "global_load_dword"
#define LOAD_HIGH "global_load_short_d16_hi"
#define LOAD_SCALAR "s_load_dword"
#define LOAD_LDS "ds_read_b32"
#define STORE_LDS "ds_write_b32"
#else
#define LOAD "global_load_b32"
#define LOAD_HIGH "global_load_d16_hi_b16"
#define LOAD_SCALAR "s_load_b32"
#define LOAD_LDS "ds_load_b32"
#define STORE_LDS "ds_store_b32"
#endif
#ifdef __GFX12__
#define AWAIT_LOADS(count) "s_wait_loadcnt " #count "\n"
#define AWAIT_LDS(count) "s_wait_dscnt " #count "\n"
#define AWAIT_SCALARS(count) "s_wait_kmcnt " #count "\n"
#else
#define AWAIT_LOADS(count) "s_waitcnt vmcnt(" #count ")\n"
#define AWAIT_LDS(count) "s_waitcnt lgkmcnt(" #count ")\n"
#define AWAIT_SCALARS AWAIT_LDS
#endif
// The two twins of a statement, which has the first piece or the second in its middle.
#define TWINS(before, faulty, clean, after, ...)            \
  if (bug) asm volatile(before faulty after : __VA_ARGS__); \
  else asm volatile(before clean after : __VA_ARGS__)

__device__ void bare_barrier() {
  asm volatile("" ::: "memory");
  __builtin_amdgcn_s_barrier();
  asm volatile("" ::: "memory");
}

__device__ unsigned lds_address(int *pointer) { return (unsigned)(size_t)pointer; }

KERNEL overwritten(int *p) {
  int x;
  TWINS(LOAD " %0, %1, off\n", "", AWAIT_LOADS(0), "v_mov_b32 %0, 1\n" AWAIT_LOADS(0), "=&v"(x) : "v"(p + TID));  // BUG overwritten missing-wait
  p[TID] = x;
}
CASE(overwritten) { overwritten<bug><<<1, 64>>>(ramp(64)); }

KERNEL scalars_in_any_order(int *p, int *out) {
  int x, y;
  TWINS(LOAD_SCALAR " %0, %2, 0\n" LOAD_SCALAR " %1, %2, 64\n", AWAIT_SCALARS(1), AWAIT_SCALARS(0), "s_not_b32 %0, %0\n" AWAIT_SCALARS(0), "=&s"(x), "=&s"(y) : "s"(p) : "scc");  // BUG scalars_in_any_order missing-wait
  out[TID] = x + y;
}
CASE(scalars_in_any_order) { scalars_in_any_order<bug><<<1, 64>>>(ramp(64), fresh(64)); }

KERNEL half_register(int *p) {
  int x = TID;
  TWINS(LOAD_HIGH " %0, %1, off\n", "", AWAIT_LOADS(0), "v_not_b32 %0, %0\n" AWAIT_LOADS(0), "+v"(x) : "v"(p + TID));  // BUG half_register missing-wait
  p[TID] = x;
}
CASE(half_register) { half_register<bug><<<1, 64>>>(ramp(64)); }

KERNEL clock_read(unsigned long long *out) {
  unsigned long long ticks;
#if defined(__GFX9__) || defined(__GFX10__)
#define CLOCK "s_memrealtime %0\n"
#else
#define CLOCK "s_sendmsg_rtn_b64 %0, sendmsg(MSG_RTN_GET_REALTIME)\n"
#endif
  TWINS(CLOCK, AWAIT_LOADS(0), AWAIT_SCALARS(0), "", "=s"(ticks));  // BUG clock_read missing-wait
  out[TID] = ticks;
}
CASE(clock_read) { clock_read<bug><<<1, 1>>>(fresh<unsigned long long>(1)); }

// The load and the wait hang on two conditions, which in the clean twin are the same.
KERNEL path_taken(int *p, int loads, int waits) {
  int x = 0;
  asm volatile("s_cmp_eq_u32 %2, 0\ns_cbranch_scc1 1f\n" LOAD " %0, %1, off\n1: s_cmp_eq_u32 %3, 0\ns_cbranch_scc1 2f\n" AWAIT_LOADS(0) "2: v_not_b32 %0, %0" : "+v"(x) : "v"(p + TID), "s"(loads), "s"(waits) : "scc");  // BUG path_taken missing-wait
  p[TID] = x;
}
CASE(path_taken) {
  for (int loads : {0, 1}) path_taken<bug><<<1, 64>>>(ramp(64), loads, loads && !bug);
}

KERNEL read_at_barrier(int *out) {
  __shared__ int tile[2][128];
  tile[0][TID] = TID;
  __syncthreads();
  int seen;
  asm volatile(LOAD_LDS " %0, %1" : "=v"(seen) : "v"(lds_address(&tile[0][127 - TID])) : "memory");  // BUG read_at_barrier missing-wait
  bare_barrier();
  tile[!bug][TID] = -1;  // BUG read_at_barrier
  asm volatile(AWAIT_LDS(0) : "+v"(seen) :: "memory");
  __syncthreads();
  tile[0][TID] = seen;
  __syncthreads();
  out[TID] = tile[0][127 - TID] + tile[!bug][TID];
}
CASE(read_at_barrier) { read_at_barrier<bug><<<2, 128>>>(fresh(128)); }

KERNEL write_at_barrier(int *out) {
  __shared__ int tile[2][128];
  TWINS(STORE_LDS " %0, %2\n" STORE_LDS " %1, %2\n", AWAIT_LDS(2), AWAIT_LDS(1), "", : "v"(lds_address(&tile[0][TID])), "v"(lds_address(&tile[1][TID])), "v"(TID) : "memory");  // BUG write_at_barrier missing-wait
  bare_barrier();
  out[TID] = tile[0][127 - TID];  // BUG write_at_barrier
}
CASE(write_at_barrier) { write_at_barrier<bug><<<2, 128>>>(fresh(128)); }

// In the clean twin, LLVM 22 leaves out the waits that the fence asks for.
KERNEL write_before_next_round(int *p, int rounds) {
  __shared__ int tile[2][128];
  tile[0][TID] = TID;
  __syncthreads();
  p[256 + TID] = 0;
#pragma nounroll
  for (int round = 0; round < rounds; round++) {
    bug ? bare_barrier() : __syncthreads();
    int seen = tile[round & 1][TID ^ 64];  // BUG write_before_next_round missing-wait
    if (!bug) p[(~round & 1) * 128 + TID] = p[(round & 1) * 128 + (TID ^ 64)] + 1;
    tile[~round & 1][TID] = seen + 1;  // BUG write_before_next_round
  }
  __syncthreads();
  p[TID] = tile[0][TID];
}
CASE(write_before_next_round) { write_before_next_round<bug><<<1, 128>>>(zeros(384), 3); }

// As above, with a load between the fence and its barrier.
KERNEL load_after_fence(int *p, int rounds) {
  __shared__ int tile[2][128];
  tile[0][TID] = TID;
  __syncthreads();
  p[256 + TID] = 0;
#pragma nounroll
  for (int round = 0; round < rounds; round++) {
    if (!bug) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    int step = p[TID];
    bare_barrier();
    tile[~round & 1][TID] = tile[round & 1][TID ^ 64] + step;  // BUG load_after_fence missing-wait
  }
  __syncthreads();
  p[128 + TID] = tile[0][TID];
}
CASE(load_after_fence) { load_after_fence<bug><<<1, 128>>>(zeros(384), 3); }

// The waves of a workgroup share one cache on an Instinct, and have two on a Radeon.
KERNEL store_at_barrier(int *p, int *out) {
  p[TID] = TID;  // RDNA3 BUG store_at_barrier missing-wait
#ifdef __GFX9__
  bare_barrier();
#else
  bug ? bare_barrier() : __syncthreads();
#endif
  out[TID] = p[127 - TID];  // RDNA3 BUG store_at_barrier
}
CASE(store_at_barrier) { store_at_barrier<bug><<<1, 128>>>(zeros(128), fresh(128)); }

__device__ void load_into_lds(int *from, int *to) {
#ifdef __gfx942__
  int base = __builtin_amdgcn_readfirstlane(lds_address(to));
  asm volatile("s_mov_b32 m0, %1\ns_nop 0\nglobal_load_lds_dword %0, off" :: "v"(from), "s"(base) : "memory");
#else
  *to = *from;
  if (blockDim.x > 64) __syncthreads();
#endif
}

KERNEL own_load_into_lds(int *p) {
  __shared__ int tile[2][64];
  load_into_lds(p + TID, tile[0] + TID);
  load_into_lds(p + 64 + TID, tile[1] + TID);
  asm volatile(AWAIT_LOADS(1) ::: "memory");
  p[128 + TID] = tile[bug][TID];  // CDNA BUG own_load_into_lds missing-wait
}
CASE(own_load_into_lds) { own_load_into_lds<bug><<<1, 64>>>(ramp(192)); }

KERNEL others_load_into_lds(int *p) {
  __shared__ int tile[128];
  load_into_lds(p + TID, tile + TID);
  if (!bug) asm volatile(AWAIT_LOADS(0) ::: "memory");
  bare_barrier();
  asm volatile(AWAIT_LOADS(0) ::: "memory");
  p[128 + TID] = tile[127 - TID];  // CDNA BUG others_load_into_lds missing-wait
}
CASE(others_load_into_lds) { others_load_into_lds<bug><<<1, 128>>>(ramp(256)); }

KERNEL flag_too_early(int *p) {
  p[0] = 1;
#ifdef __gfx942__
  TWINS("buffer_wbl2 sc1\n", AWAIT_LDS(0), AWAIT_LOADS(0), "", :: "memory");  // CDNA BUG flag_too_early missing-wait
#endif
  __hip_atomic_store(p + 32, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);  // CDNA BUG flag_too_early
}
CASE(flag_too_early) { flag_too_early<bug><<<1, 1>>>(zeros(64)); }

KERNEL lane_select(int *p) {
#ifdef __GFX9__
  int x;
  TWINS("v_readfirstlane_b32 %0, %1\n", "s_nop 2\n", "s_nop 3\n", "v_readlane_b32 %0, %1, %0\ns_nop 4", "=&s"(x) : "v"(p[TID]));  // CDNA BUG lane_select hazard
  p[TID] = x;
#endif
}
CASE(lane_select) { lane_select<bug><<<1, 64>>>(ramp(64)); }

KERNEL permute_after_compare(int *p) {
#ifdef __GFX11__
  int x = p[TID];
  TWINS("v_cmpx_lt_i32 0, %0\n", "v_nop\n", "v_mov_b32 %0, %0\n", "v_permlanex16_b32 %0, %0, 0, 0", "+v"(x));  // RDNA3 BUG permute_after_compare hazard
  p[TID] = x;
#endif
}
CASE(permute_after_compare) { permute_after_compare<bug><<<1, 32>>>(ramp(32)); }
