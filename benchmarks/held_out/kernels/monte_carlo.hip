// A path of geometric Brownian motion for each thread, and the pay-off of an Asian option on it.
__device__ double uniform(uint64_t *state) {
  *state = *state * 6364136223846793005ul + 1442695040888963407ul;
  return ((*state >> 11) + 0.5) * 0x1p-53;
}

extern "C" __global__ void monte_carlo(double *payoffs, const uint64_t *seeds, double drift,
                                       double volatility, int steps, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  uint64_t state = seeds[i];
  double price = 1.0, sum = 0.0;
  for (int k = 0; k < steps; k++) {
    double radius = sqrt(-2.0 * log(uniform(&state)));
    price *= exp(drift + volatility * radius * cos(6.283185307179586 * uniform(&state)));
    sum += price;
  }
  payoffs[i] = fmax(sum / steps - 0.95, 0.0);
}
