// What a program does around its HIP calls. The argument chooses.
#include <hip/hip_runtime.h>

#include <assert.h>
#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <roctracer/roctx.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <thread>

__global__ void square(int *value) { *value *= *value; }
__global__ void insist(int value) { assert(value == 1); }
__global__ void endless(volatile int *flag) {
  for (*flag = 1; *flag;) {}
}

static int squared(int value) {
  int *device;
  if (hipMalloc(&device, 4)) return -1;
  hipMemcpy(device, &value, 4, hipMemcpyHostToDevice);
  square<<<1, 1>>>(device);
  hipMemcpy(&value, device, 4, hipMemcpyDeviceToHost);
  hipFree(device);
  return value;
}

static std::string process_state() {
  std::string state = setlocale(LC_ALL, nullptr) + std::to_string(fegetround());
  sigset_t blocked;
  sigprocmask(SIG_SETMASK, nullptr, &blocked);
  for (int number = 1; number < 32; number++) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    state += std::to_string((size_t)action.sa_handler + sigismember(&blocked, number)) + " ";
  }
  for (char **variable = environ; *variable; variable++) state += *variable;
  return state;
}

static void in_child(void (*work)()) {
  fflush(stdout);
  int status;
  if (!fork()) work(), exit(0);
  wait(&status);
  printf("child %d\n", status);
}

static struct Late {
  bool wanted;
  ~Late() {
    if (wanted) printf("%d\n", squared(4));
  }
} late;

__global__ void greet(int value) { printf("hello %d\n", value); }

static void run_on_small_stack(void *(*work)(void *)) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 32 << 10);
  pthread_create(&thread, &attributes, work, nullptr);
  pthread_join(thread, nullptr);
}

static void run_endlessly() {
  volatile int *flag;
  hipHostMalloc((void **)&flag, 4);
  *flag = 0;
  endless<<<1, 1>>>(flag);
  while (!*flag) {}
  write(STDOUT_FILENO, "running\n", 8);  // unbuffered, or an exit could flush it again
  hipDeviceSynchronize();
}

int main(int, char **arguments) {
  std::string what = arguments[1];
  if (what == "square") {
    printf("%d\n", squared(7));
  } else if (what == "state") {
    fesetround(FE_UPWARD);
    std::string before = process_state();
    int result = squared(7);
    printf("%d %s\n", result, process_state() == before ? "same" : "changed");
  } else if (what == "libraries") {
    squared(7);
    system(("cat /proc/" + std::to_string(getpid()) + "/maps").c_str());
  } else if (what == "fork") {
    in_child([] { printf("%d\n", squared(2)); });
    printf("%d\n", squared(3));
    in_child([] { execl("/proc/self/exe", "again", "square", nullptr); });
    in_child([] { printf("%d\n", squared(4)); });
    printf("%d\n", squared(5));
  } else if (what == "idle-child") {
    printf("%d\n", squared(3));
    in_child([] {});
  } else if (what == "late") {
    late.wanted = true;
    std::thread([] { printf("%d\n", squared(3)); }).join();
  } else if (what == "exit-in-thread") {
    std::thread([] { exit(squared(3)); }).join();
  } else if (what == "endless") {
    run_endlessly();
  } else if (what == "endless-with-handler") {
    signal(SIGINT, [](int) { exit(5); });
    run_endlessly();
  } else if (what == "assert") {
    insist<<<1, 1>>>(1);
    puts(hipGetErrorName(hipDeviceSynchronize()));
    insist<<<1, 1>>>(2);
    puts(hipGetErrorName(hipDeviceSynchronize()));
  } else if (what == "unchecked-fault") {
    square<<<1, 1>>>((int *)0x1000);
    if (arguments[2] && *arguments[2] == '3') return 3;
    printf("buffered");
  } else if (what == "checked-fault") {
    printf("before\n");
    square<<<1, 1>>>((int *)0x1000);
    puts(hipGetErrorName(arguments[2] ? hipGetLastError() : hipDeviceSynchronize()));
  } else if (what == "fault-beside-reader") {
    std::thread([] { flockfile(stdin); }).join();  // as a thread that waits in getchar holds it
    printf("before\n");
    square<<<1, 1>>>((int *)0x1000);
    hipDeviceSynchronize();
  } else if (what == "blocking") {
    volatile int *values;
    hipHostMalloc((void **)&values, 8);
    values[0] = values[1] = 3;
    hipLaunchHostFunc(0, [](void *) { usleep(100000); }, nullptr);
    if (arguments[2]) hipMemsetD32Async((void *)values, 9, 1, 0);
    else square<<<1, 1>>>((int *)values);
    printf("%d\n", *values);
  } else if (what == "fault-in-handler") {
    atexit([] { square<<<1, 1>>>(nullptr); });
    squared(2);
  } else if (what == "launch-in-handler") {
    atexit([] { greet<<<1, 1>>>(5); });
    printf("%d\n", squared(2));
  } else if (what == "only-late") {
    late.wanted = true;
  } else if (what == "small-stack") {
    run_on_small_stack([](void *) -> void * { return printf("%d\n", squared(7)), nullptr; });
  } else if (what == "ordinary-memory") {
    int value = 6;
    square<<<1, 1>>>(&value);
    hipError_t status = hipDeviceSynchronize();
    printf("%s %d\n", hipGetErrorName(status), value);
  } else if (what == "devices") {
    int count = -1;
    printf("%s", hipGetErrorName(hipGetDeviceCount(&count)));
    for (int device = 0, bus; device < count; device++)
      hipDeviceGetAttribute(&bus, hipDeviceAttributePciBusId, device), printf(" %d", bus);
  } else if (what == "unsupported") {
    for (int again = 0; again < 2; again++) puts(hipGetErrorName(hipDestroyTextureObject(0)));
  } else if (what == "ranges") {
    for (int again = 0; again < 2; again++) printf("%d ", roctxRangePush("outer and inner"));
    for (int again = 0; again < 3; again++) printf("%d ", roctxRangePop());
  } else if (what == "plugins") {
    for (char **name = arguments + 2; *name; name++) {
      void *plugin = dlopen(*name, RTLD_NOW);
      printf("%d\n", ((int (*)())dlsym(plugin, "answer"))());
      dlclose(plugin);
    }
  }
}
