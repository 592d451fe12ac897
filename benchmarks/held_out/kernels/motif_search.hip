// Counts the places in each read at which one of some motifs begins. A zero byte ends a motif.
extern "C" __global__ void motif_search(int *counts, const char *reads, const int *starts,
                                        const char *motifs, int motif_count, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int end = starts[i + 1], count = 0;
  for (int at = starts[i]; at < end; at++)
    for (int m = 0; m < motif_count; m++) {
      const char *motif = motifs + 8 * m;
      int k = 0;
      while (motif[k] && at + k < end && reads[at + k] == motif[k]) k++;
      if (!motif[k]) {
        count++;
        break;
      }
    }
  counts[i] = count;
}
