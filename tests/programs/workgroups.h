// Runs a kernel on the host, with a coroutine for each thread of a workgroup.
#include <ucontext.h>

#define DEVICE
#define KERNEL extern "C"
#define SHARED static
#define THREAD(axis) running->id.axis
#define GROUP(axis) group.axis
#define SIZE(axis) size.axis

struct Dim3 {
  i32 x, y, z;
};

static struct Thread {
  Dim3 id;
  bool ended;
  ucontext_t context;
  char stack[1 << 15];
} threads[1024], *running;

static ucontext_t scheduler;
static Dim3 group, size;
static u32 posted[1024];

template <class T> static T opaque(T x) { return x; }

static void barrier() { swapcontext(&running->context, &scheduler); }

static u32 value_of(u32 value, i32 thread, i32 lid) {
  posted[lid] = value;
  barrier();
  value = posted[thread];
  barrier();
  return value;
}

static u32 vote(bool yes, i32 lid, i32 n) {
  posted[lid] = yes;
  barrier();
  u32 mask = 0;
  for (i32 thread = lid & ~31; thread < n && thread <= (lid | 31); ++thread)
    mask |= posted[thread] << (thread & 31);
  barrier();
  return mask;
}

static u32 vote_among(bool present, bool yes, i32 lid, i32 n) {
  const u32 mask = vote(present && yes, lid, n);
  return present ? mask : 0;
}

static u32 first_lane(u32 value) { return value; }

static Dim3 position(i32 index, Dim3 shape) {
  return {index % shape.x, index / shape.x % shape.y, index / shape.x / shape.y};
}

template <class Work> static void run_group(Work &work) {
  static Work *current;
  current = &work;
  const i32 count = size.x * size.y * size.z;
  for (i32 index = 0; index < count; ++index) {
    Thread &thread = threads[index];
    thread.id = position(index, size);
    thread.ended = false;
    getcontext(&thread.context);
    thread.context.uc_stack = {.ss_sp = thread.stack, .ss_size = sizeof thread.stack};
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, [] { (*current)(), running->ended = true; }, 0);
  }
  while (!threads[0].ended) {
    for (running = threads; running < threads + count; ++running) {
      swapcontext(&scheduler, &running->context);
      if (running->ended != threads[0].ended) __builtin_trap();  // a barrier that some skipped
    }
  }
}

extern "C" void launch(void (*kernel)(PARAMETERS), const Dim3 *shapes, PARAMETERS) {
  auto work = [&] { kernel(ARGUMENTS); };
  size = shapes[1];
  for (i32 index = 0; index < shapes[0].x * shapes[0].y * shapes[0].z; ++index) {
    group = position(index, shapes[0]);
    run_group(work);
  }
}
