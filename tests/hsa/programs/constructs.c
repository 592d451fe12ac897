// Every region says where it ran. Expected values are closed forms, or come from the host's libm.
#include <hip/hip_runtime_api.h>
#include <math.h>
#include <omp.h>

#include "expect.h"

enum { N = 1000 };
#define ON_DEVICE (!omp_is_initial_device())
#define EACH(i) for (int i = 0; i < N; i++)

#pragma omp declare target
int offset = 5;
#pragma omp end declare target

static void add_to(int *values, int amount) {
#pragma omp target teams distribute parallel for map(tofrom : values[0 : N])
  EACH(i) values[i] += amount * ON_DEVICE;
}

static void levels_of_parallelism(void) {
  int serial[12], teams[3] = {0}, owners[12], threads[12];
#pragma omp target map(from : serial)
  for (int i = 0; i < 12; i++) serial[i] = ON_DEVICE * (i + omp_get_num_teams() + offset);
#pragma omp target teams num_teams(3) map(tofrom : teams)
  teams[omp_get_team_num()] = ON_DEVICE * omp_get_num_teams();
#pragma omp target teams distribute num_teams(3) dist_schedule(static, 4) map(from : owners)
  for (int i = 0; i < 12; i++) owners[i] = ON_DEVICE + omp_get_team_num();
#pragma omp target parallel for num_threads(4) schedule(static, 1) map(from : threads)
  for (int i = 0; i < 12; i++) threads[i] = ON_DEVICE + omp_get_thread_num();
  for (int i = 0; i < 12; i++) {
    EXPECT(serial[i] == i + 6 && teams[i % 3] == 3);
    EXPECT(owners[i] == 1 + i / 4 && threads[i] == 1 + i % 4);
  }
}

static void map_types(void) {
  float x[N], y[N], z[N], scratch[N];
  EACH(i) x[i] = i, y[i] = 1, z[i] = scratch[i] = -1;
#pragma omp target teams distribute parallel for simd num_teams(3) map(to : x[0 : N]) \
    map(tofrom : y[0 : N]) map(from : z[0 : N]) map(alloc : scratch[0 : N])
  EACH(i) {
    scratch[i] = 2 * x[i];
    y[i] += scratch[i];
    z[i] = ON_DEVICE;
    x[i] = 0;
  }
  EACH(i) EXPECT(x[i] == i && y[i] == 2 * i + 1 && z[i] == 1 && scratch[i] == -1);
}

static void data_regions(void) {
  int values[N] = {0}, device = omp_get_default_device();
#pragma omp target data map(tofrom : values)
  {
    add_to(values, 1);
    EXPECT(values[7] == 0);
    add_to(values, 2);
  }
  EACH(i) EXPECT(values[i] == 3);

#pragma omp target enter data map(to : values)
#pragma omp target enter data map(alloc : values)
  add_to(values, 10);
#pragma omp target exit data map(release : values)
  EXPECT(values[7] == 3 && omp_target_is_present(values, device));
#pragma omp target update from(values[0 : 8])
  EXPECT(values[7] == 13 && values[8] == 3);
#pragma omp target exit data map(from : values)
  EACH(i) EXPECT(values[i] == 13);

#pragma omp target enter data map(to : values)
  add_to(values, 100);
#pragma omp target exit data map(delete : values)
  EXPECT(values[7] == 13 && !omp_target_is_present(values, device));
}

static void square(int *values, int count) {
#pragma omp target teams distribute parallel for is_device_ptr(values)
  for (int i = 0; i < count; i++) values[i] *= values[i] * ON_DEVICE;
}

static void device_pointers(void) {
  int device = omp_get_default_device(), host = omp_get_initial_device(), values[N], *memory;
  EACH(i) values[i] = i;
  memory = omp_target_alloc(sizeof values, device);
  EXPECT(!omp_target_memcpy(memory, values, sizeof values, 0, 0, device, host));
  square(memory, N);
  EXPECT(!omp_target_memcpy_async(values, memory, sizeof values, 0, 0, host, device, 0, NULL));
#pragma omp taskwait
  omp_target_free(memory, device);
  EACH(i) EXPECT(values[i] == i * i);

  EACH(i) values[i] = i + 1;
  EXPECT(!hipMalloc((void **)&memory, sizeof values));
  EXPECT(!hipMemcpy(memory, values, sizeof values, hipMemcpyHostToDevice));
  square(memory, N);
  EXPECT(!hipMemcpy(values, memory, sizeof values, hipMemcpyDeviceToHost) && !hipFree(memory));
  EACH(i) EXPECT(values[i] == (i + 1) * (i + 1));
}

// Megabytes go by another path than small arrays: the runtime locks them where they lie.
static void large_transfer(void) {
  enum { MANY = 1 << 20 };
  int *values = malloc(MANY * sizeof *values);
  for (int i = 0; i < MANY; i++) values[i] = i % 1000;
#pragma omp target data map(tofrom : values[0 : MANY]) use_device_ptr(values)
  square(values, MANY);
  for (int i = 0; i < MANY; i++) EXPECT(values[i] == i % 1000 * (i % 1000));
  free(values);
}

static void reductions(void) {
  double sum = 0;
  int most = 0;
#pragma omp target teams distribute parallel for collapse(2) reduction(+ : sum) reduction(max : most)
  for (int i = 0; i < 40; i++)
    for (int j = 0; j < 50; j++) {
      sum += ON_DEVICE * i * j;
      if (i + j > most) most = i + j;
    }
  EXPECT(sum == 780 * 1225 && most == 88);
}

static void deferred_regions(void) {
  int first[N], second[N];
#pragma omp target teams distribute parallel for nowait depend(out : first) map(from : first)
  EACH(i) first[i] = i * ON_DEVICE;
#pragma omp target teams distribute parallel for nowait depend(in : first) map(to : first) \
    map(from : second)
  EACH(i) second[i] = first[N - 1 - i] + ON_DEVICE;
#pragma omp taskwait
  EACH(i) EXPECT(second[i] == N - i);
}

static void maths_and_printing(void) {
  double x = 0.75, results[3];
#pragma omp target map(from : results)
  {
    results[0] = exp(x), results[1] = sqrt(x), results[2] = sinf(x);
    printf("%s %d, %5.2f, %ld%%, %c, [%*s]\n", "on the device:", ON_DEVICE, x, 1L << 40, 'z', 4, "ab");
  }
  EXPECT(fabs(results[0] - exp(x)) < 1e-14 && results[1] == sqrt(x));
  EXPECT(fabs(results[2] - sin(x)) < 1e-6);
}

#define PART(name) name(), puts(#name);

// Only the parts that -DPARTS='PART(a)PART(b)' names are compiled.
int main(void) {
  EXPECT(omp_get_num_devices() == 1);
  PARTS
}
