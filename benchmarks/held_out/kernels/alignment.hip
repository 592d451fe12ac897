// Needleman-Wunsch scores of pairs of 16 residues. A block of 16 sweeps the anti-diagonals.
extern "C" __global__ void alignment(int *scores, const unsigned char *first,
                                     const unsigned char *second, const int *substitution,
                                     int gap) {
  __shared__ int table[17][17];
  int t = threadIdx.x, pair = blockIdx.x;
  int residue = first[pair * 16 + t];
  if (t == 0) table[0][0] = 0;
  table[0][t + 1] = table[t + 1][0] = -gap * (t + 1);
  __syncthreads();
  for (int diagonal = 0; diagonal < 31; diagonal++) {
    int j = diagonal - t;
    if (j >= 0 && j < 16) {
      int matched = table[t][j] + substitution[residue * 20 + second[pair * 16 + j]];
      table[t + 1][j + 1] = max(matched, max(table[t][j + 1], table[t + 1][j]) - gap);
    }
    __syncthreads();
  }
  if (t == 0) scores[pair] = table[16][16];
}
