// Seven points in a cube whose faces are left alone.
extern "C" __global__ void stencil(float *out, const float *in, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
  int plane = n * n, i = z * plane + y * n + x;
  float around = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - plane] + in[i + plane];
  out[i] = 0.4f * in[i] + 0.1f * around;
}
