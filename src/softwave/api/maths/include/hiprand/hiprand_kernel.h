// hipRAND's device API, with the sequences of rocRAND's XORWOW and Philox generators.
#pragma once

#include <hip/hip_runtime.h>
#include <hiprand/hiprand.h>
#include <math.h>

#define SOFTWAVE_RANDOM __host__ __device__ inline

namespace softwave_random {

// For each k, the polynomial in XORWOW's step that makes 2^k steps.
constexpr unsigned JUMPS[][5] = {
@JUMPS@
};

// Normal numbers come in pairs, and the second is kept for the next call.
struct State {
  double spare_double;
  float spare_float;
  bool has_double, has_float;
};
template <class S> using IfState = decltype(S::has_float);

}  // namespace softwave_random

struct hiprandStateXORWOW : softwave_random::State {
  unsigned x[5], counter;

  SOFTWAVE_RANDOM void seed(unsigned long long value) {
    unsigned low = 1228688033u * (unsigned(value) ^ 0x2c7f967fu);
    unsigned high = 2073658381u * (unsigned(value >> 32) ^ 0xa03697cbu);
    x[0] = 123456789 + low, x[1] = 362436069 ^ low, x[2] = 521288629 + high;
    x[3] = 88675123 ^ high, x[4] = 5783321 + low, counter = 6615241 + low + high;
  }
  SOFTWAVE_RANDOM unsigned next() { return shift() + (counter += 362437); }
  SOFTWAVE_RANDOM void skip(unsigned long long steps) { jump(steps, 0), counter += 362437 * steps; }
  SOFTWAVE_RANDOM void skip_subsequences(unsigned long long count) { jump(count, 67); }

  SOFTWAVE_RANDOM unsigned shift() {
    unsigned mixed = x[0] ^ x[0] >> 2;
    for (int i = 0; i < 4; i++) x[i] = x[i + 1];
    return x[4] ^= x[4] << 4 ^ mixed ^ mixed << 1;
  }
  SOFTWAVE_RANDOM void jump(unsigned long long count, int power) {
    for (; count; count >>= 1, power++) {
      if (!(count & 1)) continue;
      hiprandStateXORWOW later = *this;
      unsigned sum[5] = {};
      for (int word = 0; word < 5; word++)
        for (unsigned terms = softwave_random::JUMPS[power][word], left = 32; left--; terms >>= 1) {
          for (int i = 0; i < 5; i++) sum[i] ^= later.x[i] & -(terms & 1);
          later.shift();
        }
      for (int i = 0; i < 5; i++) x[i] = sum[i];
    }
  }
};

struct hiprandStatePhilox4_32_10 : softwave_random::State {
  unsigned long long key, block, subsequence;
  unsigned a, b, c, d, used;

  SOFTWAVE_RANDOM void seed(unsigned long long value) { key = value, block = subsequence = used = 0; }
  SOFTWAVE_RANDOM unsigned next() {
    unsigned word = used == 0 ? a : used == 1 ? b : used == 2 ? c : d;
    if (++used == 4) skip(0);
    return word;
  }
  SOFTWAVE_RANDOM void skip(unsigned long long steps) {
    unsigned long long words = used + steps % 4, blocks = steps / 4 + words / 4;
    used = words % 4, block += blocks;
    skip_subsequences(block < blocks);
  }
  SOFTWAVE_RANDOM void skip_subsequences(unsigned long long count) {
    subsequence += count;
    a = block, b = block >> 32, c = subsequence, d = subsequence >> 32;
#pragma nounroll
    for (unsigned round = 0; round < 10; round++) {
      unsigned long long p = a * 0xd2511f53ull, q = c * 0xcd9e8d57ull;
      a = q >> 32 ^ b ^ (key + round * 0x9e3779b9), b = q;
      c = p >> 32 ^ d ^ ((key >> 32) + round * 0xbb67ae85), d = p;
    }
  }
};

typedef hiprandStateXORWOW hiprandState, hiprandState_t, hiprandStateXORWOW_t;
typedef hiprandStatePhilox4_32_10 hiprandStatePhilox4_32_10_t;

#define SOFTWAVE_FOR_STATES template <class S, class = softwave_random::IfState<S>> SOFTWAVE_RANDOM

SOFTWAVE_FOR_STATES void hiprand_init(unsigned long long seed, unsigned long long subsequence,
                                      unsigned long long offset, S *state) {
  S made{};
  made.seed(seed), made.skip_subsequences(subsequence), made.skip(offset);
  *state = made;
}
SOFTWAVE_FOR_STATES void skipahead(unsigned long long n, S *state) { state->skip(n); }
SOFTWAVE_FOR_STATES void skipahead_subsequence(unsigned long long n, S *state) {
  state->skip_subsequences(n);
}
SOFTWAVE_FOR_STATES void skipahead_sequence(unsigned long long n, S *state) {
  state->skip_subsequences(n);
}

SOFTWAVE_FOR_STATES unsigned hiprand(S *state) { return state->next(); }

// In (0, 1].
SOFTWAVE_FOR_STATES float hiprand_uniform(S *state) {
  return (float(state->next()) + 1) / 4294967296.f;
}
SOFTWAVE_FOR_STATES double hiprand_uniform_double(S *state) {
  unsigned long long low = state->next(), high = state->next();
  return ((low | high >> 11 << 32) + 1) / 9007199254740992.;
}

SOFTWAVE_FOR_STATES float2 hiprand_normal2(S *state) {
  float radius = sqrtf(-2 * logf(hiprand_uniform(state)));
  float angle = float(2 * M_PI) * hiprand_uniform(state);
  return make_float2(radius * sinf(angle), radius * cosf(angle));
}
SOFTWAVE_FOR_STATES double2 hiprand_normal2_double(S *state) {
  double u[2];
  for (double &each : u) {
    unsigned long long low = state->next(), high = state->next();
    each = ((low ^ high << 21) + 1) / 9007199254740992.;
  }
  double radius = sqrt(-2 * log(u[0])), angle = 2 * M_PI * u[1];
  return make_double2(radius * sin(angle), radius * cos(angle));
}

#define SOFTWAVE_NORMALS(T, suffix)                                                        \
  SOFTWAVE_FOR_STATES T hiprand_normal##suffix(S *state) {                                 \
    if (!(state->has_##T = !state->has_##T)) return state->spare_##T;                      \
    T##2 pair = hiprand_normal2##suffix(state);                                            \
    return state->spare_##T = pair.y, pair.x;                                              \
  }                                                                                        \
  SOFTWAVE_RANDOM T##4 hiprand_normal4##suffix(hiprandStatePhilox4_32_10 *state) {         \
    T##2 p = hiprand_normal2##suffix(state), q = hiprand_normal2##suffix(state);           \
    return make_##T##4(p.x, p.y, q.x, q.y);                                                \
  }                                                                                        \
  SOFTWAVE_FOR_STATES T hiprand_log_normal##suffix(S *state, T mean, T deviation) {        \
    return exp(mean + deviation * hiprand_normal##suffix(state));                          \
  }                                                                                        \
  SOFTWAVE_FOR_STATES T##2 hiprand_log_normal2##suffix(S *state, T mean, T deviation) {    \
    T##2 pair = hiprand_normal2##suffix(state);                                            \
    return make_##T##2(exp(mean + deviation * pair.x), exp(mean + deviation * pair.y));    \
  }
SOFTWAVE_NORMALS(float, )
SOFTWAVE_NORMALS(double, _double)

// Only Philox has the forms that take a whole block. Braces fix the order of the draws.
SOFTWAVE_RANDOM uint4 hiprand4(hiprandStatePhilox4_32_10 *s) {
  return {s->next(), s->next(), s->next(), s->next()};
}
SOFTWAVE_RANDOM float4 hiprand_uniform4(hiprandStatePhilox4_32_10 *s) {
  return {hiprand_uniform(s), hiprand_uniform(s), hiprand_uniform(s), hiprand_uniform(s)};
}
SOFTWAVE_RANDOM double2 hiprand_uniform2_double(hiprandStatePhilox4_32_10 *s) {
  return {hiprand_uniform_double(s), hiprand_uniform_double(s)};
}

#undef SOFTWAVE_NORMALS
#undef SOFTWAVE_FOR_STATES
#undef SOFTWAVE_RANDOM
