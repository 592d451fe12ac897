// A CSR matrix times a vector, one row a thread.
extern "C" __global__ void spmv(float *y, const int *row_starts, const int *columns,
                                const float *values, const float *x, int rows) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0.0f;
  for (int i = row_starts[row]; i < row_starts[row + 1]; i++) sum += values[i] * x[columns[i]];
  y[row] = sum;
}
