// Overruns of local, __shared__ and __constant__ arrays that stay within valid memory.
#include "cases.h"

#define NOINLINE __device__ __attribute__((noinline))

KERNEL into_next_local(int *out, const int *in, int last) {
  int first[100], second[100];
  for (int i = 0; i < in[99]; i++) second[i] = in[i] + TID;
  for (int i = 0; i <= last; i++) first[i] = in[i];  // BUG into_next_local out-of-bounds
  out[TID] = first[in[TID]] + second[in[TID]];
}
CASE(into_next_local) { into_next_local<bug><<<1, 32>>>(fresh(32), ramp(128), 99 + bug); }

KERNEL into_previous_local(int *out, const int *in, int shift) {
  int first[100], second[100];
  for (int i = 0; i < in[99]; i++) first[i] = second[i] = in[i] + TID;
  int left = second[in[TID] - shift];  // BUG into_previous_local out-of-bounds
  out[TID] = left + first[in[TID]];
}
CASE(into_previous_local) { into_previous_local<bug><<<1, 32>>>(fresh(32), ramp(128), 1 + bug); }

KERNEL register_read(int *out, const int *in, int shift) {
  int gaps[5];
  for (int i = 0; i < 5; i++) gaps[i] = i * TID;
  out[TID] = gaps[in[TID] % 5 - shift];  // BUG register_read out-of-bounds
}
CASE(register_read) { register_read<bug><<<1, 64>>>(fresh(64), ramp(64), bug); }

KERNEL register_histogram(int *out, const unsigned char *in, int n) {
  int counts[8] = {};
  for (int i = 0; i < n; i++) counts[in[i + TID % 2]]++;  // BUG register_histogram out-of-bounds
  if (TID < n) out[TID] = counts[1] + counts[3] * counts[7];
}
CASE(register_histogram) {
  register_histogram<bug><<<1, 64>>>(fresh(64), ramp<unsigned char>(16), 6 + bug);
}

KERNEL register_uniform(double *out, const double *in, int index) {
  double terms[12];
  for (int i = 0; i < 12; i++) terms[i] = in[TID + i] * i;
  out[TID] = terms[index];  // BUG register_uniform out-of-bounds
}
CASE(register_uniform) { register_uniform<bug><<<1, 64>>>(fresh<double>(64), ramp<double>(128), 11 + bug); }

struct Pair { short key; int value; };
KERNEL moved_to_lds(int *out, const int *in, int length) {
  Pair pairs[3];
  for (int i = 0; i < in[2]; i++) pairs[i] = {short(i), in[i] * TID};
  const Pair &chosen = pairs[in[TID] % length];
  out[TID + 8 * threadIdx.y + 16 * threadIdx.z] = chosen.value;  // BUG moved_to_lds out-of-bounds
}
CASE(moved_to_lds) { moved_to_lds<bug><<<1, dim3(8, 2, 2)>>>(fresh(64), ramp(64), 3 + bug); }

NOINLINE int total(const int *values, int count) {
  int sum = 0;
  for (int i = 0; i < count; i++) sum += values[i];  // BUG shared_in_call out-of-bounds
  return sum;
}
KERNEL shared_in_call(int *out, int count) {
  __shared__ int first[64], second[64];
  first[TID] = TID, second[TID] = -TID;
  __syncthreads();
  out[TID] = total(first, count) * total(second, 64);
}
CASE(shared_in_call) { shared_in_call<bug><<<1, 64>>>(fresh(64), 64 + bug); }

NOINLINE void fill(int *values, int count) {
  for (int i = 0; i < count; i++) values[i] = i;  // BUG local_in_call out-of-bounds
}
NOINLINE void pass_on(int *values, int count) {
  fill(values + 1, count - 1);
  values[0] = 0;
}
NOINLINE int fill_both(int count, int index) {
  int first[20], second[30];
  pass_on(second, 30);
  pass_on(first, count);
  return first[index] + second[index];
}
KERNEL local_in_call(int *out, int count) { out[TID] = fill_both(count, TID % 20); }
CASE(local_in_call) { local_in_call<bug><<<1, 32>>>(fresh(32), 20 + bug); }

KERNEL double_buffer(int *out, int steps, int reach) {
  __shared__ int even[64], odd[64];
  int *from = even, *to = odd;
  from[TID] = to[TID] = TID;
  __syncthreads();
  for (int step = 0; step < steps; step++) {
    int next = from[step ? TID : TID + reach];  // BUG double_buffer out-of-bounds
    to[TID] = next + 1;
    __syncthreads();
    int *old = from;
    from = to, to = old;
  }
  out[TID] = from[TID];
}
CASE(double_buffer) { double_buffer<bug><<<1, 64>>>(fresh(64), 3, bug); }

template <int N, typename T = int> struct Array {
  T elements[N];
  __device__ T &operator[](int i) { return elements[i]; }
};
KERNEL through_reference(int *out, int last) {
  __shared__ Array<64> first, second;
  first[TID] = second[TID] = TID;
  __syncthreads();
  out[TID] = first[last - TID] + second[TID / 2];  // BUG through_reference out-of-bounds
}
CASE(through_reference) { through_reference<bug><<<1, 64>>>(fresh(64), 63 + bug); }

__constant__ float weights[5] = {1, 2, 3, 4, 5}, offsets[64] = {1};
KERNEL constant_array(float *out, int length) {
  out[TID] = weights[TID % length];  // BUG constant_array out-of-bounds
}
CASE(constant_array) { constant_array<bug><<<1, 64>>>(fresh<float>(64), 5 + bug); }

KERNEL constant_uniform(float *out, int last) {
  float weight = weights[last];  // BUG constant_uniform out-of-bounds
  out[TID] = weight * offsets[TID];
}
CASE(constant_uniform) { constant_uniform<bug><<<1, 64>>>(fresh<float>(64), 4 + bug); }

__device__ int before[64], after[64];
KERNEL into_next_variable(int shift) {
  after[TID] = 1;
  before[TID + shift] = 1;  // BUG into_next_variable out-of-bounds
}
CASE(into_next_variable) { into_next_variable<bug><<<1, 64>>>(bug); }

// The two loads share a clause on RDNA, for which the line table has one row.
KERNEL in_clause(int *out, const int *a, const int *b) {
  int x = a[TID];
  int y = b[TID];  // BUG in_clause out-of-bounds
  out[TID] = x * y;
}
CASE(in_clause) { in_clause<bug><<<1, 64>>>(fresh(64), ramp(64), ramp(64 - bug)); }

// LLVM computes these ahead of their guards, or reads more than they say.
KERNEL guarded(int *out, const int *in, int n) {
  int small[5], stack[6] = {}, index = in[TID] - 3, depth = 0, sum = 0, late;
  for (int i = 0; i < 5; i++) small[i] = in[i] * TID;
  sum += index >= 0 && index < 5 ? small[index] : 0;
  if (unsigned(index) < 5) small[index] = 1;
  if (unsigned(index) < 5 && small[4 - index] > 2) sum++;
  for (int i = 0; i < n; i++) {
    if (depth < 6) stack[depth] = in[i] + sum;
    depth += in[i + TID] % 2;
    if (unsigned(index) < 5) sum += small[index];
  }
  for (int i = index < 0 ? 0 : index; i < 6 && stack[i] != n; i++) sum += stack[i];
  if (unsigned(index) < 6) late = stack[index];
  __syncthreads();
  if (unsigned(index) < 6) sum += late;
  __shared__ char tail[3];
  __shared__ int one, other;
  if (TID < 3) tail[TID] = TID;
  if (TID == 0) one = other = n;
  __syncthreads();
  int *end = stack + 6;
  out[TID] = sum + tail[TID % 3] + one + other + end[-1];
}
// The two products share a vector, of which one element is needed in any case.
__global__ void packed(float *out, const int *in, const float2 *weights) {
  int t = TID, index = in[t];
  float small[5];
  for (int i = 0; i < 5; i++) small[i] = in[i] * t;
  float2 weight = weights[t];
  bool is_valid = unsigned(index) < 5;
  float limit = out[t + 64] = small[1] * weight.y;
  out[t] = is_valid && small[index] * weight.x > limit;
}
// The loop's two tests become one, ahead of which the next parent is read.
__global__ void root(int *out, const int *in) {
  int parents[5], node = in[TID];
  for (int i = 0; i < 5; i++) parents[i] = in[i] + TID % 3;
  while (unsigned(node) < 5 && parents[node] != node) node = parents[node];
  out[TID] = node;
}
// Here LLVM compares the term with 1, and not the difference.
__global__ void reversed(int *out, const int *in) {
  int two[2] = {in[0] * TID, in[1] * TID};
  out[TID] = two[2 - in[TID]];
}
// The local variable is moved to LDS, behind the padding that follows `flag`.
__global__ void padded(int *out, const int *in) {
  __shared__ double wide[4];
  __shared__ int flag;
  if (TID < 4) wide[TID] = flag = in[0];
  __syncthreads();
  Array<3, Pair> pairs;
  for (int i = 0; i < in[2]; i++) pairs[i] = {short(i), in[i] * TID};
  out[TID] = pairs[in[TID] % 3].value + wide[TID % 4] + flag;
}
CASE(guarded) {
  guarded<bug><<<1, 64>>>(fresh(64), ramp(128), 20);
  packed<<<1, 64>>>(fresh<float>(128), ramp(64), (float2 *)ramp<float>(128));
  root<<<1, 64>>>(fresh(64), ramp(64));
  reversed<<<1, 2>>>(fresh(2), ramp(2));
  padded<<<1, 64>>>(fresh(64), ramp(64));
}
