#include "cases.h"

template <typename T, int count> using Vector = T __attribute__((ext_vector_type(count)));

// Device memory of which only the first bytes are written.
template <typename T> T *begun(size_t count, size_t bytes) {
  T *memory = fresh<T>(count);
  hipMemset(memory, 0, bytes);
  return memory;
}

KERNEL one_byte_set(int *out, const int *flag) {
  if (!flag[TID]) out[TID] = 1;  // BUG one_byte_set uninitialised
}
CASE(one_byte_set) { one_byte_set<bug><<<1, 1>>>(fresh(1), begun<int>(1, bug ? 1 : 4)); }

KERNEL odd_half(float *out, const Vector<_Float16, 2> *in, int n) {
  auto pair = in[TID];                                       // BUG odd_half uninitialised
  out[TID] = (float)pair.x + (2 * TID + 1 < n ? pair.y : 0);  // BUG odd_half
}
CASE(odd_half) { odd_half<bug><<<1, 32>>>(fresh<float>(32), begun<Vector<_Float16, 2>>(32, 126), 63 + bug); }

KERNEL chosen_byte(int *out, const unsigned *in) {
  unsigned word = *in;                       // BUG chosen_byte uninitialised
  out[TID] = word >> (bug ? 24 : 16) & 255;  // BUG chosen_byte
}
CASE(chosen_byte) { chosen_byte<bug><<<1, 32>>>(fresh(32), begun<unsigned>(1, 3)); }

struct alignas(16) Padded {
  char tag, spare;
  int count;
  double weight;
};

template <typename T> __global__ void reverse(T *out, const T *in) {
  __shared__ T tile[64];
  tile[TID] = in[TID];  // BUG padded uninitialised
  __syncthreads();
  out[TID] = tile[blockDim.x - 1 - TID];
}
__global__ void fill_padded(Padded *items) { items[TID].tag = items[TID].weight = items[TID].count = TID; }
KERNEL padded(int *out, const Padded *items) {
  Padded item = items[TID];
  out[TID] = item.count + (bug ? item.spare : item.tag);  // BUG padded
}
CASE(padded) {
  Padded *first = fresh<Padded>(64), *second = fresh<Padded>(64);
  fill_padded<<<1, 64>>>(first);
  reverse<<<1, 64>>>(second, first);
  padded<bug><<<1, 64>>>(fresh(64), second);
}

struct Keyed {
  int key;
  double value;
};
__global__ void fill_keyed(Keyed *items) { items[TID].value = items[TID].key = TID; }
KERNEL by_dwords(int *out, const int *in) {
  out[GID] = in[GID];  // BUG by_dwords uninitialised
}
CASE(by_dwords) {
  Keyed *items = fresh<Keyed>(16);
  if (!bug) fill_keyed<<<1, 16>>>(items);
  by_dwords<bug><<<1, 64>>>(fresh(64), (int *)items);
}

KERNEL by_dwords_from_lds(int *out, int n) {
  __shared__ Keyed best;
  if (TID < n) best.value = best.key = n;
  __syncthreads();
  out[TID] = ((int *)&best)[TID];  // BUG by_dwords_from_lds uninitialised
}
CASE(by_dwords_from_lds) { by_dwords_from_lds<bug><<<1, 4>>>(fresh(4), !bug); }

struct List {
  int count;
  float items[8];
};
__global__ void fill_lists(List *lists) {
  lists[TID].count = TID % 4;
  for (int i = 0; i < TID % 4; i++) lists[TID].items[i] = i;
}
KERNEL spare_items(float *out, const List *lists) {
  if (lists[TID].count > !bug) out[TID] = lists[TID].items[1] + 1;  // BUG spare_items uninitialised
}
CASE(spare_items) {
  List *first = fresh<List>(64), *second = fresh<List>(64);
  fill_lists<<<1, 64>>>(first);
  reverse<<<1, 64>>>(second, first);
  spare_items<bug><<<1, 64>>>(fresh<float>(64), second);
}

KERNEL short_rows(int *out, int columns) {
  __shared__ int tile[4][16];
  if (TID % 16 < columns) tile[TID / 16][TID % 16] = TID;
  __syncthreads();
  out[TID] = tile[TID % 4][TID / 4];  // BUG short_rows uninitialised
}
CASE(short_rows) { short_rows<bug><<<1, 64>>>(fresh(64), bug ? 8 : 16); }

KERNEL fourth_float(float4 *points) {
  float4 point = points[TID];
  points[TID + 1] = {3 * point.x, 3 * point.y, 3 * point.z, bug ? 3 * point.w : point.w};  // BUG fourth_float uninitialised
}
CASE(fourth_float) { fourth_float<bug><<<1, 1>>>(begun<float4>(2, 12)); }

KERNEL joined_padding(unsigned short *out, const unsigned char *low, const unsigned char *high) {
  out[TID] = low[TID + 5] | high[TID + 7] << 8;  // BUG joined_padding uninitialised
}
CASE(joined_padding) {
  auto *bytes = begun<unsigned char>(8, bug ? 0 : 3);
  joined_padding<bug><<<1, 1>>>(fresh<unsigned short>(1), bytes, bytes);
}

KERNEL covered_tail(int *out, const unsigned *in) {
  out[TID] = __popc(in[TID] | (TID < 5 ? 0 : ~0u << 8 * (TID == 5 + bug)));  // BUG covered_tail uninitialised
}
CASE(covered_tail) { covered_tail<bug><<<1, 32>>>(fresh(32), begun<unsigned>(32, 21)); }

KERNEL last_element(int *out, const int *in) {
  out[TID] = in[63 - TID];  // BUG last_element uninitialised
}
CASE(last_element) { last_element<bug><<<1, 64>>>(fresh(64), begun<int>(64, bug ? 252 : 256)); }

KERNEL managed_total(int *total) {
  atomicAdd(total, TID);  // BUG managed_total uninitialised
}
CASE(managed_total) {
  int *total;
  hipMallocManaged(&total, sizeof *total);
  if (!bug) *total = 0;
  managed_total<bug><<<1, 64>>>(total);
}

KERNEL pinned_input(int *out, const int *in) {
  out[TID] = in[TID] + 1;  // BUG pinned_input uninitialised
}
CASE(pinned_input) {
  int *in;
  hipHostMalloc(&in, 256);
  if (!bug) memset(in, 0, 256);
  pinned_input<bug><<<1, 64>>>(fresh(64), in);
}

struct Fields {
  unsigned low : 3, middle : 2, unused : 19, high : 8;
};
__global__ void set_fields(Fields *fields, int value) {
  fields[TID].middle = value;
  fields[TID + 32].low = 0;
}
KERNEL bit_fields(int *out, const Fields *fields) {
  int first = bug ? fields[TID].high : fields[TID].middle;
  out[TID] = first + fields[TID + 32].low;  // BUG bit_fields uninitialised
}
CASE(bit_fields) {
  Fields *fields = fresh<Fields>(64);
  set_fields<<<1, 32>>>(fields, 1);
  bit_fields<bug><<<1, 32>>>(fresh(32), fields);
}

KERNEL toggled_field(int *out, Fields *fields) {
  fields[TID].middle++;
  fields[TID].low ^= 1;
  if (bug) *out = fields[TID].high;  // BUG toggled_field uninitialised
}
CASE(toggled_field) { toggled_field<bug><<<1, 1>>>(fresh(1), begun<Fields>(1, 1)); }

KERNEL narrow_atomic(short *counts) {
  __atomic_fetch_add(&counts[2 * (TID % 2)], 1, __ATOMIC_RELAXED);  // BUG narrow_atomic uninitialised
}
CASE(narrow_atomic) {
  short *counts = begun<short>(4, 2);
  if (!bug) hipMemset(counts + 2, 0, 2);
  narrow_atomic<bug><<<1, 64>>>(counts);
}

KERNEL shared_bytes(int *out, int n) {
  __shared__ char seen[64];
  if (TID < n) seen[TID] = TID;
  __syncthreads();
  if (TID < 63) out[TID] = 3 * seen[62 - TID];  // BUG shared_bytes uninitialised
}
CASE(shared_bytes) { shared_bytes<bug><<<1, 64>>>(fresh(64), bug ? 62 : 63); }

KERNEL local_bytes(int *out, int filled, int index) {
  volatile char local[80];
  for (int i = 0; i < filled; i++) local[i] = i;
  out[TID] = local[index] + 1;  // BUG local_bytes uninitialised
}
CASE(local_bytes) { local_bytes<bug><<<1, 32>>>(fresh(32), 21, 20 + bug); }

KERNEL through_private(int *out, const int *in, int n, int index) {
  volatile int local[40];
  for (int i = 0; i < n; i++) local[i] = in[i];  // BUG through_private uninitialised
  out[TID] = local[index] + 1;                   // BUG through_private
}
CASE(through_private) { through_private<bug><<<1, 32>>>(fresh(32), begun<int>(40, 80), 40, 19 + bug); }

KERNEL shifted_copy(int *out, const char *in, int n) {
  if (TID < n) out[TID] = 3 * in[TID];  // BUG shifted_copy uninitialised
}
CASE(shifted_copy) {
  char *source = begun<char>(77, 22), *copy = fresh<char>(64);
  hipMemcpy(copy, source + 1, 64, hipMemcpyDeviceToDevice);
  shifted_copy<bug><<<1, 32>>>(fresh(32), copy, 21 + bug);
}

// The layouts are those of AMD's matrix instruction calculator.
#if defined(__GFX9__)
using Factors = Vector<_Float16, 4>;
using Sums = Vector<float, 4>;
#define PRODUCT(a, b) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, Sums{}, 0, 0, 0)
#define FIRST_K (4 * (TID / 16))
#define ROW(n) (4 * (TID / 16) + n)
#elif defined(__GFX12__)
using Factors = Vector<_Float16, 8>;
using Sums = Vector<float, 8>;
#define PRODUCT(a, b) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, Sums{})
#define FIRST_K (8 * (TID / 16))
#define ROW(n) (8 * (TID / 16) + n)
#elif defined(__GFX11__)
using Factors = Vector<_Float16, 16>;
using Sums = Vector<float, 8>;
#define PRODUCT(a, b) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, Sums{})
#define FIRST_K 0
#define ROW(n) (2 * n + TID / 16)
#endif

template <bool of_rows> __global__ void product(float *out, const _Float16 *a, const _Float16 *b, int wanted) {
#ifdef PRODUCT
  if (TID >= warpSize) return;
  int place = TID % 16 * 16 + FIRST_K;
  Sums sums = PRODUCT(*(const Factors *)&a[place], *(const Factors *)&b[place]);  // BUG matrix_rows uninitialised
  for (int n = 0; n < sizeof sums / 4; n++)
    if ((of_rows ? ROW(n) : TID % 16) < wanted) out[16 * ROW(n) + TID % 16] = sums[n];  // BUG matrix_columns uninitialised
#endif
}
CASE(matrix_rows) {
  product<true><<<1, 64>>>(fresh<float>(256), begun<_Float16>(256, 11 * 32 + 30), zeros<_Float16>(256), 11 + bug);
}
CASE(matrix_columns) {
  product<false><<<1, 64>>>(fresh<float>(256), zeros<_Float16>(256), begun<_Float16>(256, 5 * 32), 5 + bug);
}

KERNEL integer_matrix(int *out, const long *values, int depth) {
#if defined(__gfx942__)
  long weights = TID / 16 * 8 < depth ? 0x0101010101010101 : 0;
  long value = values[TID];  // CDNA BUG integer_matrix uninitialised
  out[TID] = __builtin_amdgcn_mfma_i32_16x16x32_i8(weights, value, Vector<int, 4>{}, 0, 0, 0)[0];
#endif
}
CASE(integer_matrix) { integer_matrix<bug><<<1, 64>>>(fresh(64), begun<long>(64, 48 * 8), bug ? 32 : 24); }

// The shadow of so long a sum is a chain that no rule may recurse through.
KERNEL long_sum(float *out, const float *in, const int *lanes) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 320; i++) sum += in[i + TID];
  out[TID] = __shfl(lanes[TID] < 20 ? sum : 0, lanes[TID]);  // BUG long_sum uninitialised
}
CASE(long_sum) { long_sum<bug><<<1, 32>>>(fresh<float>(32), begun<float>(352, bug ? 1200 : 1408), zeros(32)); }
