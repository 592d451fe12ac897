// The Thomas algorithm on interleaved systems of 32 unknowns, one a thread, in blocks of 8.
extern "C" __global__ void tridiagonal(float *x, const float *lower, const float *diagonal,
                                       const float *upper, const float *rhs, int systems) {
  int s = blockIdx.x * blockDim.x + threadIdx.x;
  if (s >= systems) return;
  float c[32], d[32];
  c[0] = upper[s] / diagonal[s];
  d[0] = rhs[s] / diagonal[s];
  for (int i = 1; i < 32; i++) {
    int at = i * systems + s;
    float scale = 1.0f / (diagonal[at] - lower[at] * c[i - 1]);
    c[i] = upper[at] * scale;
    d[i] = (rhs[at] - lower[at] * d[i - 1]) * scale;
  }
  float next = 0.0f;
  for (int i = 31; i >= 0; i--) {
    next = d[i] - c[i] * next;
    x[i * systems + s] = next;
  }
}
