// Divergence and loops.
#define ELEMENT                                          \
  const int i = blockIdx.x * blockDim.x + threadIdx.x; \
  if (i >= count) return

__global__ void collatz(int *out, int count, const unsigned long *starts) {
  ELEMENT;
  int steps = 0;
  for (unsigned long x = starts[i]; x != 1; ++steps) x = x % 2 ? 3 * x + 1 : x / 2;
  out[i] = steps;
}

__global__ void euclid(unsigned long *out, int count, const unsigned long *as,
                       const unsigned long *bs) {
  ELEMENT;
  unsigned long a = as[i], b = bs[i];
  while (b) {
    const unsigned long rest = a % b;
    a = b, b = rest;
  }
  out[i] = a;
}

__global__ void search(int *out, int count, const int *keys, const int *sorted, int length) {
  ELEMENT;
  int low = 0, high = length;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (sorted[middle] == keys[i]) {
      out[i] = middle;
      return;
    }
    if (sorted[middle] < keys[i])
      low = middle + 1;
    else
      high = middle;
  }
  out[i] = ~low;
}

__global__ void two_squares(int *out, int count, const int *numbers) {
  ELEMENT;
  const int number = numbers[i];
  int a, b;
  for (a = 0; a * a <= number; ++a) {
    if (a % 5 == 3) continue;
    for (b = a;; ++b) {
      if (a * a + b * b > number) break;
      if (a * a + b * b == number) goto found;
    }
  }
  out[i] = -a;
  return;
found:
  out[i] = a * 1000 + b;
}

// The loop has two entries, and lanes take both.
__global__ void irreducible(unsigned *out, int count, const unsigned *seeds) {
  ELEMENT;
  unsigned x = seeds[i], left = x % 11;
  if (x & 16) goto second;
first:
  x = x * 5 + 1;
  if (left-- == 0) goto done;
second:
  x ^= x >> 7;
  if (x & 1) goto first;
  if (left-- != 0) goto second;
done:
  out[i] = x;
}

__global__ void interpret(unsigned *out, int count, const unsigned char *programs, int length) {
  ELEMENT;
  unsigned a = i, b = 1;
  for (int at = 0; at < length; ++at) {
    switch (programs[i * length + at]) {
      case 0: a += b; break;
      case 1: b ^= a; [[fallthrough]];
      case 2: a *= 3; break;
      case 3: at += a & 3; continue;
      case 4: a /= b | 1; break;
      case 5:
        if (a % 7 == 0) at = length;
        break;
      default: b = a - b;
    }
    ++b;
  }
  out[i] = a ^ b;
}

// In the loop the counter and the load are the same for all lanes. After it, they are not.
__global__ void first_above(int *out, int count, const int *limits, const int *__restrict__ table) {
  ELEMENT;
  int at = 0, value;
  while ((value = table[at]) <= limits[i]) ++at;
  out[i] = at << 16 | value;
}

__global__ void sparse_rows(int *out, int count, const int *starts, const int *columns,
                            const int *values, const int *x) {
  for (int row = blockIdx.x * blockDim.x + threadIdx.x; row < count; row += gridDim.x * blockDim.x) {
    int sum = 0;
    for (int at = starts[row]; at < starts[row + 1]; ++at) sum += values[at] * x[columns[at]];
    out[row] = sum;
  }
}

__global__ void escape_time(int *out, int count, const float *xs, const float *ys) {
#pragma clang fp contract(off)
  ELEMENT;
  float x = 0, y = 0;
  int steps = 0;
  for (; steps < 60 && x * x + y * y < 4; ++steps) {
    const float next = x * x - y * y + xs[i];
    y = 2 * x * y + ys[i];
    x = next;
  }
  out[i] = steps;
}

// A branch that no lane takes holds a null pointer and a loop that would never end.
__global__ void untaken(int *out, int count, const int *flags, volatile int *nowhere) {
  ELEMENT;
  if (flags[i] < 0)
    while (true) nowhere[i] = *nowhere;
  out[i] = flags[i] + 1;
}
