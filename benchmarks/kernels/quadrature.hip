// Simpson's rule over many intervals, each with its integrand from a table of function pointers.
typedef float (*Integrand)(float);

__device__ float cubic(float x) { return (x * x - 2.0f) * x + 1.0f; }
__device__ float lorentzian(float x) { return 1.0f / (1.0f + x * x); }
__device__ float gaussian(float x) { return expf(-x * x); }
__device__ float hyperbola(float x) { return sqrtf(1.0f + x * x); }
__device__ Integrand integrands[] = {cubic, lorentzian, gaussian, hyperbola};

extern "C" __global__ void quadrature(float *integrals, const int *kinds, const float *starts,
                                      const float *ends, int panels, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  Integrand f = integrands[kinds[i]];
  float start = starts[i], width = (ends[i] - start) / panels, sum = f(start) + f(ends[i]);
  for (int k = 1; k < panels; k++) sum += (k % 2 ? 4.0f : 2.0f) * f(start + k * width);
  integrals[i] = sum * width / 3.0f;
}
