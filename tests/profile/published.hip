// Kernels written to the descriptions of those whose counters were published from real cards.
#include <hip/hip_runtime.h>

#include <string>

__global__ void copy(double *to, const double *from, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) to[i] = from[i];
}

__global__ void add(float *sum, const float *a, const float *b, size_t n) {
  size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}

__global__ void reduce(float *total, const float *in, int n) {
  extern __shared__ float partial[];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  partial[t] = i < n ? in[i] : 0.0f;
  __syncthreads();
  for (int half = blockDim.x / 2; half; half /= 2) {
    if (t < half) partial[t] += partial[t + half];
    __syncthreads();
  }
  if (t == 0) atomicAdd(total, partial[0]);
}

// A seven-point stencil on a cube. Each thread takes ROWS points along y.
template <int ROWS>
__global__ void laplacian(double *out, const double *in, int n, double side, double middle) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, top = blockIdx.y * ROWS, z = blockIdx.z;
  if (x == 0 || x >= n - 1 || z == 0 || z >= n - 1) return;
  size_t first = (size_t(z) * n + top) * n + x;
  double results[ROWS];
  for (int row = 0; row < ROWS; row++) {
    const double *at = in + first + row * n;
    results[row] = *at * middle + (at[-1] + at[1] + at[-n] + at[n] + at[-n * n] + at[n * n]) * side;
  }
  for (int row = 0; row < ROWS; row++)
    if (top + row > 0 && top + row < n - 1) out[first + row * n] = results[row];
}

template <class T>
T *zeros(size_t count) {
  void *memory;
  if (hipMalloc(&memory, count * sizeof(T)) || hipMemset(memory, 0, count * sizeof(T))) exit(1);
  return static_cast<T *>(memory);
}

template <int... ROWS>
void run_laplacians(int n) {
  double *out = zeros<double>(n * n * n), *in = zeros<double>(n * n * n);
  ([&] { laplacian<ROWS><<<dim3(n / 256, n / ROWS, n), 256>>>(out, in, n, 1.0, -6.0); }(), ...);
}

int main(int, char **words) {
  const std::string name = words[1];
  const int mebi = 1 << 20, n = name == "add" ? 16 * mebi : name == "reduce" ? 64 * mebi : mebi;
  if (name == "copy") copy<<<n / 256, 256>>>(zeros<double>(n), zeros<double>(n), n);
  if (name == "add") add<<<n / 256, 256>>>(zeros<float>(n), zeros<float>(n), zeros<float>(n), n);
  if (name == "reduce") reduce<<<n / 256, 256, 1024>>>(zeros<float>(1), zeros<float>(n), n);
  if (name == "laplacian") run_laplacians<1, 2, 4, 8, 16>(512);
  return hipDeviceSynchronize();
}
