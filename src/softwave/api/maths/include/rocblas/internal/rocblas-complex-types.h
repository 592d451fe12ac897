// rocBLAS's number types, as HIP code sees them.
#pragma once

#include <hip/hip_runtime.h>

#include <complex>
#include <ostream>

#define ROCBLAS_BOTH __host__ __device__

struct rocblas_bfloat16 {
  uint16_t data;
  rocblas_bfloat16() = default;
  explicit ROCBLAS_BOTH rocblas_bfloat16(float x) {
    uint32_t bits = __builtin_bit_cast(uint32_t, x);
    data = x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  ROCBLAS_BOTH operator float() const { return __builtin_bit_cast(float, uint32_t(data) << 16); }
};

template <class T> class rocblas_complex_num {
  using Self = rocblas_complex_num;
  T x, y;

 public:
  using value_type = T;
  rocblas_complex_num() = default;
  ROCBLAS_BOTH constexpr rocblas_complex_num(T x, T y = 0) : x(x), y(y) {}
  constexpr rocblas_complex_num(const std::complex<T> &z) : x(z.real()), y(z.imag()) {}
  constexpr operator std::complex<T>() const { return {x, y}; }
  ROCBLAS_BOTH constexpr T real() const { return x; }
  ROCBLAS_BOTH constexpr T imag() const { return y; }
  ROCBLAS_BOTH void real(T value) { x = value; }
  ROCBLAS_BOTH void imag(T value) { y = value; }

  ROCBLAS_BOTH Self operator-() const { return {-x, -y}; }
  friend ROCBLAS_BOTH Self operator+(Self a, Self b) { return {a.x + b.x, a.y + b.y}; }
  friend ROCBLAS_BOTH Self operator-(Self a, Self b) { return {a.x - b.x, a.y - b.y}; }
  friend ROCBLAS_BOTH Self operator*(Self a, Self b) {
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
  }
  friend ROCBLAS_BOTH Self operator/(Self a, Self b) {
    T size = hypot(b.x, b.y);
    return Self(a.x / size, a.y / size) * Self(b.x / size, -b.y / size);
  }
  ROCBLAS_BOTH Self &operator+=(Self b) { return *this = *this + b; }
  ROCBLAS_BOTH Self &operator-=(Self b) { return *this = *this - b; }
  ROCBLAS_BOTH Self &operator*=(Self b) { return *this = *this * b; }
  ROCBLAS_BOTH Self &operator/=(Self b) { return *this = *this / b; }
  friend ROCBLAS_BOTH bool operator==(Self a, Self b) { return a.x == b.x && a.y == b.y; }
  friend ROCBLAS_BOTH bool operator!=(Self a, Self b) { return !(a == b); }
  friend std::ostream &operator<<(std::ostream &out, Self z) {
    return out << std::complex<T>(z.x, z.y);
  }
};

using rocblas_float_complex = rocblas_complex_num<float>;
using rocblas_double_complex = rocblas_complex_num<double>;

namespace std {
template <class T> ROCBLAS_BOTH T real(const rocblas_complex_num<T> &z) { return z.real(); }
template <class T> ROCBLAS_BOTH T imag(const rocblas_complex_num<T> &z) { return z.imag(); }
template <class T> ROCBLAS_BOTH T abs(const rocblas_complex_num<T> &z) {
  return hypot(z.real(), z.imag());
}
template <class T> ROCBLAS_BOTH rocblas_complex_num<T> conj(const rocblas_complex_num<T> &z) {
  return {z.real(), -z.imag()};
}
}  // namespace std

#undef ROCBLAS_BOTH
