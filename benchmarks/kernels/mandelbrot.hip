// Iterations until escape, over the square from -2 - 1.25i to 0.5 + 1.25i.
extern "C" __global__ void mandelbrot(int *iterations, int n, float pixel, int limit) {
  int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  float real = column * pixel - 2.0f, imaginary = row * pixel - 1.25f;
  float x = 0.0f, y = 0.0f;
  int count = 0;
  while (count < limit && x * x + y * y <= 4.0f) {
    float next_x = x * x - y * y + real;
    y = 2.0f * x * y + imaginary;
    x = next_x;
    count++;
  }
  iterations[row * n + column] = count;
}
