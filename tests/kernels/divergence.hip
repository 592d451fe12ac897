// Divergent loops that the CPU back end reshapes: those that index arrays of registers, that have a
// second exit, or that store while few lanes are left.
#include <assert.h>

#define INDEX int(blockIdx.x * blockDim.x + threadIdx.x)

// A row of a dynamic program. All lanes index it alike, for as long as each needs to.
template <typename T, int N>
__global__ void distances(int *out, const char *text, const int *starts, int count) {
  if (INDEX >= count) return;
  const int *own = starts + 2 * INDEX;
  const char *a = text + own[0], *b = text + own[1];
  int rows = own[1] - own[0], columns = own[2] - own[1];
  T row[N];
  for (int j = 0; j <= columns; j++) row[j] = j;
  for (int i = 0; i < rows; i++) {
    int diagonal = row[0];
    row[0] = i + 1;
    for (int j = 1; j <= columns; j++) {
      int above = row[j];
      row[j] = min(min(above, int(row[j - 1])) + 1, diagonal + (a[i] != b[j - 1]));
      diagonal = above;
    }
  }
  out[INDEX] = row[columns];
}
template __global__ void distances<unsigned char, 24>(int *, const char *, const int *, int);
template __global__ void distances<int, 20>(int *, const char *, const int *, int);

// Each lane has its own index. The array outlives barriers, and an old element outlives a write.
template <typename T>
__global__ void tallies(int *out, const unsigned char *text, const int *starts, int rounds) {
  T counts[12] = {};
  unsigned digest = 0;
  for (int round = 0; round < rounds; round++) {
    for (int at = starts[INDEX]; at < starts[INDEX + 1]; at++) {
      T third = counts[3];
      if (text[at] % 5) counts[(text[at] + round) % 12] += text[at];
      digest = 3 * digest + third;
    }
    __syncthreads();
  }
  for (T each : counts) digest = 5 * digest + each;
  out[INDEX] = digest;
}
template __global__ void tallies<unsigned short>(int *, const unsigned char *, const int *, int);
template __global__ void tallies<unsigned>(int *, const unsigned char *, const int *, int);

// The loop's uniform counter is copied into an element, and halves of the elements are used.
template <typename T>
__global__ void stamps(unsigned *out, const unsigned *values, unsigned turns) {
  constexpr int HALF = 4 * sizeof(T);
  T slots[16];
  for (int j = 0; j < 16; j++) slots[j] = values[INDEX + j];
  unsigned digest = 0;
#pragma nounroll
  for (unsigned turn = 0; turn < turns; turn++) {
    slots[0] = turn;
    slots[(5 * turn + turns) % 16] += T(values[INDEX + turn]) * 0x9E3779B1u;
    digest = 3 * digest + unsigned(slots[3] >> HALF);
  }
  for (T each : slots) digest = 5 * digest + (unsigned(each) ^ unsigned(each >> HALF));
  out[INDEX] = digest;
}
template __global__ void stamps<unsigned>(unsigned *, const unsigned *, unsigned);
template __global__ void stamps<unsigned long>(unsigned *, const unsigned *, unsigned);

// Past its first zero, a row may be followed by no memory. So may `weights`, which is uniform.
__global__ void until_zero(int *out, const int *values, const int *starts,
                           const int *__restrict__ weights, int limit) {
  int sum = 0, j = 0;
  for (; j < limit; j++) {
    int value = values[starts[INDEX] + j];
    if (!value) break;
    sum += value * weights[j];
  }
  out[INDEX] = 100 * sum + j;
}

__global__ void asserting(unsigned *out, int turns, unsigned forbidden, int count) {
  if (INDEX >= count) return;
  unsigned state = INDEX;
  for (int turn = 0; turn < turns; turn++) {
    state = state * 1664525 + turn;
    assert(state != forbidden);
  }
  out[INDEX] = state;
}

// A race, which lockstep decides: all lanes load before any stores, and the highest one's stays.
__global__ void spread(int *marks, int *tickets, const int *starts, const int *edges) {
  for (int at = starts[INDEX], end = starts[INDEX + 1]; at < end; at++) {
    int vertex = edges[at], mark = marks[vertex];
    if (mark % 3 != 2) marks[vertex] = (mark + INDEX + 1) % 1000;
    tickets[at] = atomicAdd(tickets - 1 - vertex % 4, 1);
  }
}
