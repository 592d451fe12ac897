// Shifted Lennard-Jones forces from neighbour lists, in double precision.
extern "C" __global__ void lennard_jones(double *forces, const double *positions,
                                         const int *counts, const int *neighbours, double cutoff,
                                         double shift, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  double x = positions[3 * i], y = positions[3 * i + 1], z = positions[3 * i + 2];
  double fx = 0.0, fy = 0.0, fz = 0.0;
  for (int k = 0; k < counts[i]; k++) {
    int j = neighbours[k * n + i];
    double dx = x - positions[3 * j], dy = y - positions[3 * j + 1], dz = z - positions[3 * j + 2];
    double squared = dx * dx + dy * dy + dz * dz;
    if (squared < cutoff * cutoff) {
      double inverse2 = 1.0 / squared, inverse6 = inverse2 * inverse2 * inverse2;
      double force = 48.0 * inverse6 * (inverse6 - 0.5) * inverse2 - shift / sqrt(squared);
      fx += dx * force;
      fy += dy * force;
      fz += dz * force;
    }
  }
  forces[3 * i] = fx;
  forces[3 * i + 1] = fy;
  forces[3 * i + 2] = fz;
}
