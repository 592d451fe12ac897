// A direct 3x3 convolution of square images with padding, a bias and a ReLU. A thread an output.
extern "C" __global__ void convolution(float *out, const float *in, const float *weights,
                                       const float *bias, int channels, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  int filter = blockIdx.z;
  if (x >= n || y >= n) return;
  float sum = bias[filter];
  for (int c = 0; c < channels; c++)
    for (int dy = 0; dy < 3; dy++)
      for (int dx = 0; dx < 3; dx++) {
        int row = y + dy - 1, column = x + dx - 1;
        if (row >= 0 && row < n && column >= 0 && column < n)
          sum +=
              in[(c * n + row) * n + column] * weights[(filter * channels + c) * 9 + dy * 3 + dx];
      }
  out[(filter * n + y) * n + x] = fmaxf(sum, 0.0f);
}
