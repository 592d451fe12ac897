// The 16-bit float conversions that clang's host code calls. ROCm takes them from compiler-rt;
// libgcc has those for _Float16 only from GCC 12, and those for __bf16 from GCC 13.
#include <stdint.h>

#define BITS_AS(To, value) ((union { __typeof__(value) from; To to; }){.from = (value)}.to)

enum { HALF_FRACTION = 10, BFLOAT_FRACTION = 7, DOUBLE_FRACTION = 52 };

// Rounds to nearest even.
static uint16_t narrow(double value, int fraction_bits) {
  const uint64_t bits = BITS_AS(uint64_t, value), one = 1ull << DOUBLE_FRACTION;
  const unsigned sign = bits >> 63 << 15, infinity = 0x7fff >> fraction_bits << fraction_bits;
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int exponent = (int)(bits >> DOUBLE_FRACTION & 0x7ff) - 1023 + bias;
  const uint64_t significand = bits % one + one;
  int dropped = DOUBLE_FRACTION - fraction_bits;
  if (value != value) return sign | infinity | 1 << (fraction_bits - 1) | bits % one >> dropped;
  if (exponent < 1) dropped += 1 - exponent;
  if (dropped > DOUBLE_FRACTION + 1) return sign;
  const uint64_t nearly_half = (1ull << (dropped - 1)) - 1, odd = significand >> dropped & 1;
  uint64_t code = (significand + nearly_half + odd) >> dropped;
  if (exponent > 1) code += (uint64_t)(exponent - 1) << fraction_bits;
  return sign | (code < infinity ? code : infinity);
}

float __extendhfsf2(_Float16 value) {
  const uint32_t bits = BITS_AS(uint16_t, value), rest = bits & 0x7fff;
  uint32_t wide = (rest << 13) + ((rest >= 0x7c00 ? 255 - 31 : 127 - 15) << 23);
  if (rest < 0x400) wide = BITS_AS(uint32_t, rest * 0x1p-24f);
  return BITS_AS(float, wide | bits >> 15 << 31);
}

double __extendhfdf2(_Float16 value) { return __extendhfsf2(value); }
_Float16 __truncsfhf2(float value) { return BITS_AS(_Float16, narrow(value, HALF_FRACTION)); }
_Float16 __truncdfhf2(double value) { return BITS_AS(_Float16, narrow(value, HALF_FRACTION)); }
__bf16 __truncsfbf2(float value) { return BITS_AS(__bf16, narrow(value, BFLOAT_FRACTION)); }
__bf16 __truncdfbf2(double value) { return BITS_AS(__bf16, narrow(value, BFLOAT_FRACTION)); }
