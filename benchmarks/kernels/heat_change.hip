// An explicit step of the heat equation in a cube, and the largest change, which each wave reports.
extern "C" __global__ void heat_change(float *next, float *largest, const float *u, float alpha,
                                       int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z, at = (z * n + y) * n + x;
  float centre = u[at], sum = 0.0f;
  if (x > 0) sum += u[at - 1] - centre;
  if (x < n - 1) sum += u[at + 1] - centre;
  if (y > 0) sum += u[at - n] - centre;
  if (y < n - 1) sum += u[at + n] - centre;
  if (z > 0) sum += u[at - n * n] - centre;
  if (z < n - 1) sum += u[at + n * n] - centre;
  next[at] = centre + alpha * sum;
  float change = fabsf(alpha * sum);
#pragma unroll
  for (int mask = warpSize / 2; mask > 0; mask /= 2)
    change = fmaxf(change, __shfl_xor(change, mask));
  // Floats that are not negative have the order of their bits.
  if (threadIdx.x % warpSize == 0) atomicMax((int *)largest, __float_as_int(change));
}
