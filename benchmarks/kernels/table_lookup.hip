// Finds each energy in a sorted grid by bisection, and interpolates a cross-section there.
extern "C" __global__ void table_lookup(float *sections, const float *energies, const float *grid,
                                        const float *table, int points, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float energy = energies[i];
  int low = 0, high = points - 1;
  while (high - low > 1) {
    int middle = low + (high - low) / 2;
    if (grid[middle] > energy)
      high = middle;
    else
      low = middle;
  }
  float share = (energy - grid[low]) / (grid[high] - grid[low]);
  sections[i] = table[low] + share * (table[high] - table[low]);
}
