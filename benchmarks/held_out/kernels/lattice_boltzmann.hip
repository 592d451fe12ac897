// A D2Q9 step on a periodic square: each cell pulls from its neighbours, then collides or bounces.
struct Cell {
  float f[9];
};

extern "C" __global__ void lattice_boltzmann(Cell *next, const Cell *cells,
                                             const unsigned char *solid, float omega, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  float f[9], density = 0.0f, ux = 0.0f, uy = 0.0f;
#pragma unroll
  for (int q = 0; q < 9; q++) {
    int cx = q % 3 - 1, cy = q / 3 - 1;
    f[q] = cells[(y - cy + n) % n * n + (x - cx + n) % n].f[q];
    density += f[q];
    ux += cx * f[q];
    uy += cy * f[q];
  }
  Cell *out = &next[y * n + x];
  if (solid[y * n + x]) {
#pragma unroll
    for (int q = 0; q < 9; q++) out->f[q] = f[8 - q];
    return;
  }
  ux /= density;
  uy /= density;
#pragma unroll
  for (int q = 0; q < 9; q++) {
    int cx = q % 3 - 1, cy = q / 3 - 1;
    float weight = (cx ? 1.0f : 4.0f) * (cy ? 1.0f : 4.0f) / 36.0f, along = cx * ux + cy * uy;
    float shape = 1.0f + 3.0f * along + 4.5f * along * along - 1.5f * (ux * ux + uy * uy);
    out->f[q] = f[q] + omega * (weight * density * shape - f[q]);
  }
}
