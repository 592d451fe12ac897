// The words of a random program, for the GPU and for the host. It includes no HIP header, which
// makes a compilation several times cheaper.
using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f16 = _Float16;
using f32 = float;
using f64 = double;

#define PARAMETERS                                                                       \
  const u8 *in, const u8 *far, u8 *out, u32 given_u32, u64 given_u64, f32 given_f32, \
      i32 few, u32 middle, i32 gx, i32 gy, i32 total
#define ARGUMENTS in, far, out, given_u32, given_u64, given_f32, few, middle, gx, gy, total
#define INLINE DEVICE static inline __attribute__((always_inline))
#define CALLED DEVICE static __attribute__((noinline))

#ifdef __HIP__
#define DEVICE __attribute__((device))
#define KERNEL extern "C" __attribute__((global))
#define SHARED __attribute__((shared))
#define THREAD(axis) __builtin_amdgcn_workitem_id_##axis()
#define GROUP(axis) __builtin_amdgcn_workgroup_id_##axis()
#define SIZE(axis) __builtin_amdgcn_workgroup_size_##axis()

INLINE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Hides a narrowing from clang 22, which rounds a product that becomes a half once, not twice.
// That changes the result on the card too.
template <class T> INLINE T opaque(T x) {
  asm("" : "+v"(x));
  return x;
}

// Both work on runs of 32 threads, so the wave size does not change their results.
INLINE u32 vote(bool yes, i32 lid, i32) {
  return __builtin_amdgcn_ballot_w64(yes) >> (lid & 32) % __builtin_amdgcn_wavefrontsize();
}

INLINE u32 value_of(u32 value, i32 thread, i32) {
  return __builtin_amdgcn_ds_bpermute(thread % __builtin_amdgcn_wavefrontsize() * 4, value);
}

// A ballot inside a divergent branch.
INLINE u32 vote_among(bool present, bool yes, i32 lid, i32 n) {
  return present ? vote(yes, lid, n) : 0;
}

// Of a value that the whole workgroup shares.
INLINE u32 first_lane(u32 value) { return __builtin_amdgcn_readfirstlane(opaque(value)); }
#else
#include "workgroups.h"
#endif

#define IDENTIFIERS                                                     \
  const i32 tx = THREAD(x), ty = THREAD(y), tz = THREAD(z);             \
  const i32 bx = GROUP(x), by = GROUP(y), bz = GROUP(z);                \
  const i32 nx = SIZE(x), ny = SIZE(y), nz = SIZE(z), n = nx * ny * nz; \
  const i32 lid = (tz * ny + ty) * nx + tx, gid = ((bz * gy + by) * gx + bx) * n + lid;

// `in` is the middle of a table of integers, and tables of each float type follow it.
// `far` is `in` less 2**31, and `middle` is 2**31.
template <class T> constexpr int table = 0;
template <> constexpr int table<f16> = 1 << 19;
template <> constexpr int table<f32> = 2 << 19;
template <> constexpr int table<f64> = 3 << 19;
#define IN(T) ((const T *)(in + table<T>))
#define AT(T, base, index) (*(const T *)(base + table<T> + (u32)((index) * (u32)sizeof(T))))

// `out` has 64 bytes of tallies, then five regions with 32 bytes for each thread.
#define TALLIES(T) ((T *)out)
#define OUT(T, region) ((T *)(out + 64 + (u64)total * 32 * region))
#define OWN_WORDS (OUT(u32, 3) + gid * 4)
#define RESULT OUT(u32, 4)[gid]
#define ATOMIC(operation, address, value) __atomic_fetch_##operation(address, value, __ATOMIC_RELAXED)

// `update` is an expression in `old` and `operand`.
#define BY_COMPARE_AND_SWAP(T, address, value, update)                                     \
  {                                                                                        \
    T *place = address, operand = value, old = __atomic_load_n(place, __ATOMIC_RELAXED);   \
    while (!__atomic_compare_exchange_n(place, &old, (T)(update), false, __ATOMIC_RELAXED, \
                                        __ATOMIC_RELAXED)) {                               \
    }                                                                                      \
  }

// Like the C library's, a failed assertion calls a function that reports it and never returns.
CALLED __attribute__((noreturn, cold)) void fail(const char *text, u8 *out) {
  while (*text) *(volatile u8 *)out++ = *text++;
  __builtin_trap();
}

INLINE u32 shuffle(u32 value, u32 lane, i32 lid, i32 n) {
  const i32 thread = (lid & ~31) | (lane & 31);
  return value_of(value, thread < n ? thread : lid, lid);
}

// The sign and payload of a NaN differ between processors, so they never become visible.
INLINE u16 bits(f16 x) { return x != x ? 1 : __builtin_bit_cast(u16, x); }
INLINE u32 bits(f32 x) { return x != x ? 1 : __builtin_bit_cast(u32, x); }
INLINE u64 bits(f64 x) { return x != x ? 1 : __builtin_bit_cast(u64, x); }
template <class T> INLINE u64 bits(T x) { return x; }
template <class T> INLINE u32 digest(T x) {
  return sizeof x == 8 ? (u32)bits(x) + (u32)((u64)bits(x) >> 32) * 5 : bits(x);
}

template <class T, class U> INLINE T from_bits(U x) {
  const T real = __builtin_bit_cast(T, x);
  return real != real ? (T)1 : real;
}

template <class T> INLINE T with_sign(T x, T sign) {
  return sign != sign ? x : __builtin_elementwise_copysign(x, sign);
}

template <class T> constexpr bool is_signed = (T)-1 < (T)0;

template <class T, class F> INLINE T to_integer(F x) {
  constexpr f32 limit = (f32)(1ull << (8 * sizeof(T) - 1)) * (is_signed<T> ? 1 : 2);
  return x > (is_signed<T> ? -limit : -1.0f) && x < limit ? (T)x : (T)7;
}

// Adding zero hides which of two zeros was chosen.
template <class T> INLINE T least(T a, T b) { return __builtin_elementwise_min(a, b) + (T)0; }
template <class T> INLINE T greatest(T a, T b) { return __builtin_elementwise_max(a, b) + (T)0; }

template <class T> INLINE T divisor(T b) { return b == 0 || (is_signed<T> && b == -1) ? 3 : b; }

// The compiler divides narrow operands in another way. K chooses their width, and whether they are
// masked, shifted or sign-extended. Each division is one expression, so that -O0 sees that too.
template <int K> constexpr int narrow_bits = K / 4 % 4 < 2 ? 24 - K / 4 % 4 : 8 * (K / 4 % 4 - 1);
#define MASKED(x) (T)((x) & ((1 << narrow_bits<K>) - 1))
#define SHIFTED(x) (T)((u32)(x) >> (32 - narrow_bits<K>))
#define EXTENDED(x) (T)((i32)((u32)(x) << (32 - narrow_bits<K>)) >> (32 - narrow_bits<K>))
#define DIVISION(name, op)                                               \
  template <class T, int K> INLINE T name(T a, T b) {                    \
    if constexpr (K % 4 == 1) return MASKED(a) op(T)((u8)b | 1);         \
    if constexpr (K % 4 == 2) return SHIFTED(a) op(SHIFTED(b) | 1);      \
    if constexpr (K % 4 == 3) return EXTENDED(a) op(T)(EXTENDED(b) | 1); \
    return a op divisor(b);                                              \
  }
DIVISION(quotient, /)
DIVISION(modulo, %)

template <class T> INLINE T distance(T a, T b) { return a < b ? (u64)b - a : (u64)a - b; }
template <class U> INLINE U carry(U a, U b) { return (U)(a + b) + ((U)(a + b) < a); }
template <class T> INLINE T high_product(T a, T b) {
  return (unsigned __int128)a * (unsigned __int128)b >> 8 * sizeof(T);
}

template <class U> INLINE U rotate(U x, u32 by) {
  constexpr u32 mask = 8 * sizeof(U) - 1;
  return x << (by & mask) | x >> (-by & mask);
}

template <class T> INLINE T unaligned(const u8 *address) {
  T value;
  __builtin_memcpy(&value, address, sizeof value);
  return value;
}

INLINE i32 clamp(i32 x, i32 low, i32 high) { return x < low ? low : x > high ? high : x; }

INLINE u32 four_words(const u32 *w) { return (w[0] ^ w[1]) + (w[2] ^ w[3] >> 1); }
