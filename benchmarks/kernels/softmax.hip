// A block of 256 threads for each row of 1024 values.
extern "C" __global__ void softmax(float *out, const float *in) {
  __shared__ float largest[256];
  __shared__ float total[256];
  int t = threadIdx.x, start = blockIdx.x * 1024 + t;
  float values[4];
#pragma unroll
  for (int i = 0; i < 4; i++) values[i] = in[start + 256 * i];
  largest[t] = fmaxf(fmaxf(values[0], values[1]), fmaxf(values[2], values[3]));
  __syncthreads();
#pragma unroll
  for (int half_width = 128; half_width > 0; half_width >>= 1) {
    if (t < half_width) largest[t] = fmaxf(largest[t], largest[t + half_width]);
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 4; i++) values[i] = expf(values[i] - largest[0]);
  total[t] = values[0] + values[1] + values[2] + values[3];
  __syncthreads();
#pragma unroll
  for (int half_width = 128; half_width > 0; half_width >>= 1) {
    if (t < half_width) total[t] += total[t + half_width];
    __syncthreads();
  }
  float scale = 1.0f / total[0];
#pragma unroll
  for (int i = 0; i < 4; i++) out[start + 256 * i] = values[i] * scale;
}
