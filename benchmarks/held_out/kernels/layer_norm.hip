// Layer normalisation, with a block of 128 threads for each row.
extern "C" __global__ void layer_norm(float *out, const float *in, const float *gain,
                                      const float *bias, int columns) {
  __shared__ float sums[4];
  __shared__ float squares[4];
  int t = threadIdx.x;
  size_t start = (size_t)blockIdx.x * columns;
  float sum = 0.0f, square = 0.0f;
  for (int i = t; i < columns; i += blockDim.x) {
    float value = in[start + i];
    sum += value;
    square += value * value;
  }
#pragma unroll
  for (int mask = warpSize / 2; mask > 0; mask >>= 1) {
    sum += __shfl_xor(sum, mask);
    square += __shfl_xor(square, mask);
  }
  if (t % warpSize == 0) {
    sums[t / warpSize] = sum;
    squares[t / warpSize] = square;
  }
  __syncthreads();
  sum = square = 0.0f;
  for (int wave = 0; wave < 128 / warpSize; wave++) {
    sum += sums[wave];
    square += squares[wave];
  }
  float mean = sum / columns, scale = rsqrtf(square / columns - mean * mean + 1e-5f);
  for (int i = t; i < columns; i += blockDim.x)
    out[start + i] = (in[start + i] - mean) * scale * gain[i] + bias[i];
}
