// The device library's maths, for both precisions.
#define FROM_OCML(name)                                                  \
  extern "C" __attribute__((device)) float __ocml_##name##_f32(float);   \
  extern "C" __attribute__((device)) double __ocml_##name##_f64(double); \
  DEVICE float name(float x) { return __ocml_##name##_f32(x); }          \
  DEVICE double name(double x) { return __ocml_##name##_f64(x); }

namespace softwave {
FROM_OCML(exp)
FROM_OCML(expm1)
FROM_OCML(log)
FROM_OCML(log1p)
FROM_OCML(tanh)
FROM_OCML(sinpi)
FROM_OCML(cospi)
extern "C" __attribute__((device)) float __ocml_pow_f32(float, float);
}  // namespace softwave
