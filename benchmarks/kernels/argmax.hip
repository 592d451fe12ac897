// The index of each row's largest logit. The first of 128 threads compares the others' findings.
extern "C" __global__ void argmax(int *indices, const float *logits, int columns) {
  __shared__ float values[128];
  __shared__ int places[128];
  const float *row = logits + (size_t)blockIdx.x * columns;
  int t = threadIdx.x, place = t;
  float best = row[t];
  for (int i = t + 128; i < columns; i += 128)
    if (row[i] > best) {
      best = row[i];
      place = i;
    }
  values[t] = best;
  places[t] = place;
  __syncthreads();
  if (t == 0) {
    for (int i = 1; i < blockDim.x; i++)
      if (values[i] > best || (values[i] == best && places[i] < place)) {
        best = values[i];
        place = places[i];
      }
    indices[blockIdx.x] = place;
  }
}
