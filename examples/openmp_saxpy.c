// y = a x + y as an OpenMP target region. `softwave run --trace` shows what each map transfers.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 1 << 20, wrong = 0;
  float a = 2, *x = malloc(n * sizeof *x), *y = malloc(n * sizeof *y);
  for (int i = 0; i < n; i++) x[i] = i, y[i] = 1;

#pragma omp target teams distribute parallel for map(to : x[0 : n]) map(tofrom : y[0 : n])
  for (int i = 0; i < n; i++) y[i] = a * x[i] + y[i];

  for (int i = 0; i < n; i++) wrong += y[i] != 2 * i + 1;
  printf("GPUs: %d, wrong results: %d of %d\n", omp_get_num_devices(), wrong, n);
  free(x);
  free(y);
  return wrong != 0;
}
