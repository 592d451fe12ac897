// The Levenshtein distance from each word to the next, with one row of the table in a local array.
extern "C" __global__ void edit_distance(int *distances, const char *text, const int *starts,
                                         int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const char *a = text + starts[i], *b = text + starts[i + 1];
  int a_length = starts[i + 1] - starts[i], b_length = starts[i + 2] - starts[i + 1];
  unsigned char row[32];
  for (int k = 0; k <= b_length; k++) row[k] = k;
  for (int j = 1; j <= a_length; j++) {
    int diagonal = row[0];
    row[0] = j;
    for (int k = 1; k <= b_length; k++) {
      int above = row[k];
      row[k] = a[j - 1] == b[k - 1] ? diagonal : 1 + min(diagonal, min(above, (int)row[k - 1]));
      diagonal = above;
    }
  }
  distances[i] = row[b_length];
}
