// A Jacobi sweep for Poisson's equation on a square, and the mean square of the change.
extern "C" __global__ void jacobi_residual(float *next, float *residual, const float *u,
                                           const float *source, int n) {
  __shared__ float partial[8];
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  int t = threadIdx.y * blockDim.x + threadIdx.x, at = y * n + x;
  float squared = 0.0f;
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1) {
    float value = 0.25f * (u[at - 1] + u[at + 1] + u[at - n] + u[at + n] + source[at]);
    next[at] = value;
    squared = (value - u[at]) * (value - u[at]);
  }
#pragma unroll
  for (int offset = warpSize / 2; offset > 0; offset /= 2) squared += __shfl_down(squared, offset);
  if (t % warpSize == 0) partial[t / warpSize] = squared;
  __syncthreads();
  if (t == 0) {
    for (int wave = 1; wave < 256 / warpSize; wave++) squared += partial[wave];
    atomicAdd(residual, squared / ((float)n * n));
  }
}
