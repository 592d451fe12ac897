// Lanes of one wave leave the loop at different times: divergence, drawn.
#include "check.h"

constexpr int width = 72, height = 21, most_steps = 200;

__global__ void draw(char* picture) {
  const float re = -2.1f + 2.8f * threadIdx.x / width;
  const float im = (int(blockIdx.x) - height / 2) * 0.11f;
  int steps = 0;
  for (float x = 0, y = 0; steps < most_steps && x * x + y * y <= 4; steps++) {
    const float next_x = x * x - y * y + re;
    y = 2 * x * y + im;
    x = next_x;
  }
  const char shade = steps == most_steps ? '@' : " .:-=+*"[min(steps / 3, 6)];
  picture[blockIdx.x * width + threadIdx.x] = shade;
}

int main() {
  char* picture;
  CHECK(hipMallocManaged(&picture, width * height));
  draw<<<height, width>>>(picture);
  CHECK(hipDeviceSynchronize());
  for (int row = 0; row < height; row++) std::printf("%.*s\n", width, picture + row * width);
}
