// The heat that a chain of reactions releases in each cell. The rate law is not inlined, as when
// it comes from another file.
struct Reaction {
  float factor, activation, heat;
  int first, second;
};

__device__ __noinline__ float rate(const Reaction *reaction, const float *species, int stride,
                                   float temperature) {
  float k = reaction->factor * expf(-reaction->activation / temperature);
  return k * species[reaction->first * stride] * species[reaction->second * stride];
}

extern "C" __global__ void reaction_rates(float *heat, const float *temperatures,
                                          const float *species, const Reaction *reactions,
                                          int count, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0.0f;
  for (int r = 0; r < count; r++)
    sum += reactions[r].heat * rate(&reactions[r], species + i, n, temperatures[i]);
  heat[i] = sum;
}
