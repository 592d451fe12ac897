// The prices of European calls and puts, in double precision.
__device__ double normal_below(double x) { return 0.5 * erfc(-x * 0.7071067811865476); }

extern "C" __global__ void black_scholes(double *prices, const double *spots, const double *strikes,
                                         const double *years, double rate, double volatility,
                                         int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  double spot = spots[i], strike = strikes[i], time = years[i], spread = volatility * sqrt(time);
  double d = (log(spot / strike) + (rate + 0.5 * volatility * volatility) * time) / spread;
  double discounted = strike * exp(-rate * time);
  double call = spot * normal_below(d) - discounted * normal_below(d - spread);
  prices[i] = call;
  prices[n + i] = call - spot + discounted;
}
