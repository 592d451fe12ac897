// The classes __half and __half2, as HIP sources see them.
#pragma once

typedef _Float16 _Float16_2 __attribute__((ext_vector_type(2)));

struct __half_raw {
  union {
    _Float16 data;
    unsigned short x;
  };
};

struct __half2_raw {
  union {
    struct {
      __half_raw x, y;
    };
    _Float16_2 data;
  };
};

template <> struct __hip_internal::is_floating_point<_Float16> : __hip_internal::true_type {};

template <bool Condition, typename T = void>
using Enable_if_t = typename __hip_internal::enable_if<Condition, T>::type;

#define SOFTWAVE_ARITHMETIC(T, op)                                                             \
  __HOST_DEVICE__ T& operator op##=(const T& b) { return data op## = b.data, *this; }          \
  friend __HOST_DEVICE__ T operator op(const T& a, const T& b) { return T(a) op## = b; }

// As in ROCm, `<=` and `>=` are negations: they hold for a NaN, and if one half of a pair agrees.
#define SOFTWAVE_OPERATORS(T)                                                                  \
  SOFTWAVE_ARITHMETIC(T, +) SOFTWAVE_ARITHMETIC(T, -)                                          \
  SOFTWAVE_ARITHMETIC(T, *) SOFTWAVE_ARITHMETIC(T, /)                                          \
  __HOST_DEVICE__ T& operator++() { return data += _Float16(1), *this; }                       \
  __HOST_DEVICE__ T& operator--() { return data -= _Float16(1), *this; }                       \
  __HOST_DEVICE__ T operator++(int) { T old = *this; return ++*this, old; }                    \
  __HOST_DEVICE__ T operator--(int) { T old = *this; return --*this, old; }                    \
  __HOST_DEVICE__ T operator+() const { return *this; }                                        \
  __HOST_DEVICE__ T operator-() const { T negated; return negated.data = -data, negated; }     \
  friend __HOST_DEVICE__ bool operator==(const T& a, const T& b) {                             \
    return __softwave::all_of(a.data == b.data);                                               \
  }                                                                                            \
  friend __HOST_DEVICE__ bool operator<(const T& a, const T& b) {                              \
    return __softwave::all_of(a.data < b.data);                                                \
  }                                                                                            \
  friend __HOST_DEVICE__ bool operator>(const T& a, const T& b) { return b < a; }              \
  friend __HOST_DEVICE__ bool operator!=(const T& a, const T& b) { return !(a == b); }         \
  friend __HOST_DEVICE__ bool operator<=(const T& a, const T& b) { return !(b < a); }          \
  friend __HOST_DEVICE__ bool operator>=(const T& a, const T& b) { return !(a < b); }

#define SOFTWAVE_CONVERSIONS(kind, ASSIGNS_ON)                                                 \
  template <typename T, Enable_if_t<__hip_internal::kind<T>{}>* = nullptr>                     \
  __HOST_DEVICE__ __half(T value) : data(value) {}                                             \
  template <typename T, Enable_if_t<__hip_internal::kind<T>{}>* = nullptr>                     \
  ASSIGNS_ON __half& operator=(T value) { return data = _Float16(value), *this; }              \
  template <typename T, Enable_if_t<__hip_internal::kind<T>{}>* = nullptr>                     \
  __HOST_DEVICE__ operator T() const { return T(data); }

namespace __softwave {
__HOST_DEVICE__ inline bool all_of(bool one) { return one; }
template <typename Pair> __HOST_DEVICE__ inline bool all_of(Pair both) { return both.x && both.y; }
}  // namespace __softwave

struct __half {
  __HOST_DEVICE__ __half() = default;
  __HOST_DEVICE__ constexpr __half(const __half_raw& raw) : data(raw.data) {}
  __HOST_DEVICE__ __half& operator=(const __half_raw& raw) { return data = raw.data, *this; }
  __HOST_DEVICE__ volatile __half& operator=(const __half_raw& raw) volatile {
    return data = raw.data, *this;
  }
  volatile __half& operator=(const volatile __half_raw& raw) volatile {
    return data = raw.data, *this;
  }
  __half& operator=(__half_raw&& raw) { return data = raw.data, *this; }
  volatile __half& operator=(__half_raw&& raw) volatile { return data = raw.data, *this; }
  volatile __half& operator=(volatile __half_raw&& raw) volatile { return data = raw.data, *this; }
  __HOST_DEVICE__ operator __half_raw() const { return {data}; }
  __HOST_DEVICE__ operator __half_raw() const volatile { return {data}; }
#ifndef __HIP_NO_HALF_CONVERSIONS__
  __HOST_DEVICE__ __half(_Float16 value) : data(value) {}
  SOFTWAVE_CONVERSIONS(is_floating_point, __HOST_DEVICE__)
  SOFTWAVE_CONVERSIONS(is_integral, __device__)
#endif
#ifndef __HIP_NO_HALF_OPERATORS__
  SOFTWAVE_OPERATORS(__half)
#endif

 protected:
  union {
    _Float16 data;
    unsigned short __x;
  };
};

struct __half2 {
  union {
    struct {
      __half x, y;
    };
    _Float16_2 data;
  };

  __HOST_DEVICE__ __half2() = default;
  __HOST_DEVICE__ __half2(const __half2_raw& raw) : data(raw.data) {}
  __HOST_DEVICE__ __half2(_Float16_2 both) : data(both) {}
  __HOST_DEVICE__ constexpr __half2(const __half& low, const __half& high) : x(low), y(high) {}
  __HOST_DEVICE__ __half2& operator=(const __half2_raw& raw) { return data = raw.data, *this; }
  __HOST_DEVICE__ operator _Float16_2() const { return data; }
  __HOST_DEVICE__ operator __half2_raw() const { __half2_raw raw; return raw.data = data, raw; }
#ifndef __HIP_NO_HALF_OPERATORS__
  SOFTWAVE_OPERATORS(__half2)
#endif
};

#undef SOFTWAVE_ARITHMETIC
#undef SOFTWAVE_CONVERSIONS
#undef SOFTWAVE_OPERATORS
