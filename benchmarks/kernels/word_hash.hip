// A fingerprint of each line: the sum of its words' FNV-1a hashes, whatever their case.
__device__ bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

extern "C" __global__ void word_hash(unsigned *fingerprints, const char *text, const int *starts,
                                     int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const char *at = text + starts[i], *end = text + starts[i + 1];
  unsigned sum = 0;
  while (at < end) {
    if (*at == '#') break;  // a comment
    if (!is_letter(*at)) {
      at++;
      continue;
    }
    unsigned hash = 2166136261u;
    for (; at < end && is_letter(*at); at++) hash = (hash ^ (*at | 0x20)) * 16777619u;
    sum += hash;
  }
  fingerprints[i] = sum;
}
