// Weights of 4 bits times activations of 8, in blocks of 32 that share a scale. A wave a row.
struct Weights {
  float scale;
  unsigned char nibbles[16];
};

struct Activations {
  float scale;
  signed char values[32];
};

extern "C" __global__ void quantised_matvec(float *y, const Weights *matrix, const Activations *x,
                                            int row_blocks, int rows) {
  int lane = threadIdx.x % warpSize, waves = blockDim.x / warpSize;
  for (int row = blockIdx.x * waves + threadIdx.x / warpSize; row < rows;
       row += gridDim.x * waves) {
    float sum = 0.0f;
    for (int b = lane; b < row_blocks; b += warpSize) {
      const Weights *w = &matrix[(int64_t)row * row_blocks + b];
      int products = 0;
#pragma unroll
      for (int k = 0; k < 16; k++) {
        products += ((w->nibbles[k] & 15) - 8) * x[b].values[k];
        products += ((w->nibbles[k] >> 4) - 8) * x[b].values[k + 16];
      }
      sum += w->scale * x[b].scale * products;
    }
#pragma unroll
    for (int mask = warpSize / 2; mask > 0; mask >>= 1) sum += __shfl_xor(sum, mask);
    if (lane == 0) y[row] = sum;
  }
}
