// The entry points that clang's OpenMP code calls, over GCC's libgomp, for machines without libomp.
// Tasks, ordered loops, cancellation and copyprivate are absent, so their use fails at the link.
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef unsigned long long Count;
typedef bool NextChunk(Count* first, Count* end);
typedef bool FirstChunk(bool up, Count from, Count to, Count step, Count size, Count*, Count*);

#pragma GCC visibility push(default)
int omp_get_level(void), omp_get_num_threads(void), omp_get_thread_num(void);
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
void GOMP_parallel_start(void (*body)(void*), void* data, unsigned threads);
void GOMP_parallel_end(void), GOMP_barrier(void), GOMP_loop_end_nowait(void);
void GOMP_atomic_start(void), GOMP_atomic_end(void);
void GOMP_critical_name_start(void** lock), GOMP_critical_name_end(void** lock);
bool GOMP_single_start(void);
FirstChunk GOMP_loop_ull_dynamic_start, GOMP_loop_ull_guided_start;
bool GOMP_loop_ull_runtime_start(bool up, Count from, Count to, Count step, Count*, Count*);
NextChunk GOMP_loop_ull_dynamic_next, GOMP_loop_ull_guided_next, GOMP_loop_ull_runtime_next;
#pragma GCC visibility pop

// Every entry point starts with the source location and the thread's number, and none needs them.
#define CALLER void *location, int32_t thread

enum { MOST_SHARED = 256, DEEPEST_NESTING = 16 };
enum { STATIC_UNCHUNKED = 34, DYNAMIC = 35, RUNTIME = 37, SCHEDULE_BITS = 0xffff };

static void need(bool condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "softwave: an OpenMP region %s. Install libomp-dev and build again.\n", what);
  abort();
}

typedef struct {
  void (*body)(int32_t* global_thread, int32_t* thread, ...);
  void* shared[MOST_SHARED];
} Region;

static _Thread_local unsigned requested_threads;

#define TIMES4(at) shared[at], shared[at + 1], shared[at + 2], shared[at + 3]
#define TIMES16(at) TIMES4(at), TIMES4(at + 4), TIMES4(at + 8), TIMES4(at + 12)
#define TIMES64(at) TIMES16(at), TIMES16(at + 16), TIMES16(at + 32), TIMES16(at + 48)

// The body takes as many pointers as it shares. The calling convention lets it ignore the rest.
static void run_region(void* data) {
  const Region* region = data;
  void* const* shared = region->shared;
  int32_t thread = omp_get_thread_num();
  region->body(&thread, &thread, TIMES64(0), TIMES64(64), TIMES64(128), TIMES64(192));
}

void __kmpc_fork_call(void* location, int32_t count, void (*body)(int32_t*, int32_t*, ...), ...) {
  need(count <= MOST_SHARED, "shares more than 256 variables");
  Region region = {body};
  va_list shared;
  va_start(shared, body);
  for (int i = 0; i < count; i++) region.shared[i] = va_arg(shared, void*);
  va_end(shared);
  const unsigned threads = requested_threads;
  requested_threads = 0;
  GOMP_parallel(run_region, &region, threads, 0);
}

void __kmpc_serialized_parallel(CALLER) {
  requested_threads = 0;
  GOMP_parallel_start(NULL, NULL, 1);
}

void __kmpc_end_serialized_parallel(CALLER) { GOMP_parallel_end(); }
int32_t __kmpc_global_thread_num(void* location) { return omp_get_thread_num(); }
void __kmpc_push_num_threads(CALLER, int32_t threads) { requested_threads = threads; }
void __kmpc_push_proc_bind(CALLER, int32_t policy) {}

void __kmpc_barrier(CALLER) { GOMP_barrier(); }
void __kmpc_flush(void* location) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __kmpc_critical(CALLER, void** lock) { GOMP_critical_name_start(lock); }
void __kmpc_end_critical(CALLER, void** lock) { GOMP_critical_name_end(lock); }
int32_t __kmpc_single(CALLER) { return GOMP_single_start(); }
void __kmpc_end_single(CALLER) {}
int32_t __kmpc_master(CALLER) { return omp_get_thread_num() == 0; }
void __kmpc_end_master(CALLER) {}
int32_t __kmpc_masked(CALLER, int32_t chosen) { return omp_get_thread_num() == chosen; }
void __kmpc_end_masked(CALLER) {}

// 1 tells the caller to fold its values into the shared ones.
int32_t __kmpc_reduce_nowait(CALLER) {
  GOMP_atomic_start();
  return 1;
}
void __kmpc_end_reduce_nowait(CALLER) { GOMP_atomic_end(); }
int32_t __kmpc_reduce(CALLER) { return __kmpc_reduce_nowait(location, thread); }
void __kmpc_end_reduce(CALLER) {
  GOMP_atomic_end();
  GOMP_barrier();
}

// clang numbers every loop's iterations 0, 1, 2..., and its upper bounds are inclusive.
typedef struct {
  Count first, end, stride;
  bool has_last;
} Share;

static Share static_share(int32_t schedule, Count total, Count chunk) {
  const Count threads = omp_get_num_threads(), me = omp_get_thread_num();
  if ((schedule & SCHEDULE_BITS) != STATIC_UNCHUNKED) {
    const Count first = me * chunk < total ? me * chunk : total;
    const Count end = chunk < total - first ? first + chunk : total;
    const Count stride = threads * chunk < total ? threads * chunk : total;
    return (Share){first, end, stride, (total - 1) / chunk % threads == me};
  }
  const Count each = total / threads, extra = total % threads;
  const Count first = me * each + (me < extra ? me : extra), end = first + each + (me < extra);
  return (Share){first, end, total, first < end && end == total};
}

typedef struct {
  NextChunk* next;
  Count total, first, end;
  bool is_new, has_chunk;
} Loop;

static Loop* current_loop(void) {
  static _Thread_local Loop loops[DEEPEST_NESTING];
  need(omp_get_level() < DEEPEST_NESTING, "is nested 16 deep");
  return &loops[omp_get_level()];
}

static void start_loop(int32_t schedule, Count total, Count chunk) {
  Loop* loop = current_loop();
  *loop = (Loop){.total = total, .is_new = true};
  if ((schedule &= SCHEDULE_BITS) == RUNTIME) {
    loop->next = GOMP_loop_ull_runtime_next;
    loop->has_chunk = GOMP_loop_ull_runtime_start(true, 0, total, 1, &loop->first, &loop->end);
    return;
  }
  FirstChunk* start = schedule == DYNAMIC ? GOMP_loop_ull_dynamic_start : GOMP_loop_ull_guided_start;
  loop->next = schedule == DYNAMIC ? GOMP_loop_ull_dynamic_next : GOMP_loop_ull_guided_next;
  loop->has_chunk = start(true, 0, total, 1, chunk, &loop->first, &loop->end);
}

static const Loop* advance_loop(void) {
  Loop* loop = current_loop();
  if (!loop->is_new) loop->has_chunk = loop->next(&loop->first, &loop->end);
  loop->is_new = false;
  if (!loop->has_chunk) GOMP_loop_end_nowait();
  return loop;
}

#define LOOPS(suffix, Index, Step)                                                              \
  void __kmpc_for_static_init_##suffix(CALLER, int32_t schedule, int32_t* has_last, Index* low, \
                                       Index* high, Step* stride, Step step, Step chunk) {      \
    const Share share = static_share(schedule, (Count)*high + 1, chunk < 1 ? 1 : chunk);        \
    *has_last = share.has_last, *low = share.first, *high = share.end - 1;                      \
    *stride = share.stride;                                                                     \
  }                                                                                             \
  void __kmpc_dispatch_init_##suffix(CALLER, int32_t schedule, Index low, Index high, Step step, \
                                     Step chunk) {                                              \
    start_loop(schedule, (Count)high + 1, chunk < 1 ? 1 : chunk);                               \
  }                                                                                             \
  int __kmpc_dispatch_next_##suffix(CALLER, int32_t* has_last, Index* low, Index* high,         \
                                    Step* stride) {                                             \
    const Loop* loop = advance_loop();                                                          \
    if (!loop->has_chunk) return false;                                                         \
    *has_last = loop->end == loop->total, *low = loop->first, *high = loop->end - 1;            \
    *stride = 1;                                                                                \
    return true;                                                                                \
  }
LOOPS(4, int32_t, int32_t)
LOOPS(4u, uint32_t, int32_t)
LOOPS(8, int64_t, int64_t)
LOOPS(8u, uint64_t, int64_t)

void __kmpc_for_static_fini(CALLER) {}
void __kmpc_dispatch_deinit(CALLER) {}
