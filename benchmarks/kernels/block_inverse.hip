// Gauss-Jordan inversion of the 4x4 blocks of a block-Jacobi preconditioner, a thread an entry.
extern "C" __global__ void block_inverse(float *inverses, const float *matrices) {
  __shared__ float a[4][4];
  int row = threadIdx.y, column = threadIdx.x, at = blockIdx.x * 16 + row * 4 + column;
  a[row][column] = matrices[at];
  __syncthreads();
#pragma unroll
  for (int k = 0; k < 4; k++) {
    float scale = 1.0f / a[k][k], value;
    if (row == k)
      value = column == k ? scale : a[k][column] * scale;
    else if (column == k)
      value = -a[row][k] * scale;
    else
      value = a[row][column] - a[row][k] * a[k][column] * scale;
    __syncthreads();
    a[row][column] = value;
    __syncthreads();
  }
  inverses[at] = a[row][column];
}
