// Converts between the small floating-point formats and the standard ones, in integer arithmetic.
#pragma once

namespace __softwave {

template <typename To, typename From> __HOST_DEVICE__ inline To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "");
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

enum rounding { to_nearest_even, toward_zero, away_from_zero };

// A double, taken apart. Its bits are tested, because -ffast-math assumes that all are finite.
struct unpacked {
  unsigned long long magnitude;
  bool is_negative;

  __HOST_DEVICE__ unpacked(double value)
      : magnitude(same_bits<unsigned long long>(value) & ~0ull >> 1),
        is_negative(same_bits<long long>(value) < 0) {}
  __HOST_DEVICE__ bool is_finite() const { return magnitude < 0x7ffull << 52; }
  __HOST_DEVICE__ bool is_nan() const { return magnitude > 0x7ffull << 52; }
};

// Codes here have no sign, and the exponent no limit: the caller knows which codes are special.
struct minifloat {
  int fraction_bits, bias;

  __HOST_DEVICE__ float value_of(unsigned code) const {
    const int exponent = code >> fraction_bits, one = 1 << fraction_bits;
    const int scale = (exponent ? exponent : 1) - bias - fraction_bits;
    return float(code % one + (exponent ? one : 0)) * same_bits<float>((scale + 127) << 23);
  }

  __HOST_DEVICE__ unsigned code_of(unpacked value, rounding mode = to_nearest_even) const {
    if (!value.magnitude) return 0;
    const int exponent = int(value.magnitude >> 52) - 1023;
    const int binade = exponent < 1 - bias ? 1 - bias : exponent;
    const int extra = 52 - fraction_bits + binade - exponent, dropped = extra < 54 ? extra : 54;
    unsigned long long significand = value.magnitude % (1ull << 52) | 1ull << 52;
    if (mode == away_from_zero) significand += (1ull << dropped) - 1;
    if (mode == to_nearest_even) {
      significand += (1ull << (dropped - 1)) - 1 + (significand >> dropped & 1);
    }
    return ((binade + bias - 1) << fraction_bits) + unsigned(significand >> dropped);
  }
};

}  // namespace __softwave
