// Looks keys up in a hash table with linear probing. A key of 0 marks an empty slot.
extern "C" __global__ void hash_join(int *matches, const unsigned *probes, const unsigned *keys,
                                     const int *rows, unsigned mask, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    unsigned key = probes[i], hash = key * 0x9e3779b1u;
    unsigned slot = (hash ^ hash >> 15) & mask;
    int row = -1;
    while (keys[slot] != 0) {
      if (keys[slot] == key) {
        row = rows[slot];
        break;
      }
      slot = (slot + 1) & mask;
    }
    matches[i] = row;
  }
}
