// A CSR matrix with 64-bit indices times a vector. A wave strides along each row.
extern "C" __global__ void spmv_wave(double *y, const int64_t *row_starts, const int64_t *columns,
                                     const double *values, const double *x, int64_t rows) {
  int lane = threadIdx.x % warpSize;
  int64_t waves = (int64_t)gridDim.x * blockDim.x / warpSize;
  int64_t wave = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) / warpSize;
  for (int64_t row = wave; row < rows; row += waves) {
    double sum = 0.0;
    for (int64_t i = row_starts[row] + lane; i < row_starts[row + 1]; i += warpSize)
      sum += values[i] * x[columns[i]];
#pragma unroll
    for (int offset = warpSize / 2; offset > 0; offset /= 2) sum += __shfl_down(sum, offset);
    if (lane == 0) y[row] = sum;
  }
}
