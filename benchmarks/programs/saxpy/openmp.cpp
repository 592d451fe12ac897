void upload(float *x, float *y, int n) {
#pragma omp target enter data map(to : x[0 : n], y[0 : n])
}

void saxpy(float a, float *x, float *y, int n) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) y[i] = a * x[i] + y[i];
}

void download(float *x, float *y, int n) {
#pragma omp target exit data map(release : x[0 : n]) map(from : y[0 : n])
}

#include "timing.h"
