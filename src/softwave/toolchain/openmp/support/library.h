// The parts of the C library that regions commonly call, and that clang's headers leave undefined.
typedef unsigned long word;
#define WEAK __attribute__((weak))

WEAK int abs(int x) { return x < 0 ? -x : x; }
WEAK long labs(long x) { return x < 0 ? -x : x; }
WEAK long long llabs(long long x) { return x < 0 ? -x : x; }

// The back end turns these into loops, never into calls.
WEAK void *memset(void *to, int byte, word size) { return __builtin_memset(to, byte, size); }
WEAK void *memcpy(void *to, const void *from, word size) { return __builtin_memcpy(to, from, size); }
WEAK void *memmove(void *to, const void *from, word size) {
  return __builtin_memmove(to, from, size);
}

WEAK word strlen(const char *text) {
  word length = 0;
  while (text[length]) length++;
  return length;
}
WEAK char *strcpy(char *to, const char *from) { return memcpy(to, from, strlen(from) + 1); }
WEAK int strncmp(const char *a, const char *b, word most) {
  while (most && *a && *a == *b) a++, b++, most--;
  return most ? (unsigned char)*a - (unsigned char)*b : 0;
}
WEAK int strcmp(const char *a, const char *b) { return strncmp(a, b, -1); }

#define COMPLEX_FUNCTIONS(R, f, width)                                                      \
  R __ocml_hypot_##width(R, R), __ocml_atan2_##width(R, R);                                 \
  WEAK R creal##f(R _Complex z) { return __real__ z; }                                      \
  WEAK R cimag##f(R _Complex z) { return __imag__ z; }                                      \
  WEAK R _Complex conj##f(R _Complex z) { return ~z; }                                      \
  WEAK R cabs##f(R _Complex z) { return __ocml_hypot_##width(__real__ z, __imag__ z); }     \
  WEAK R carg##f(R _Complex z) { return __ocml_atan2_##width(__imag__ z, __real__ z); }     \
  FROM_OCML(R, f, width, exp) FROM_OCML(R, f, width, log) FROM_OCML(R, f, width, sqrt)      \
  FROM_OCML(R, f, width, sin) FROM_OCML(R, f, width, cos) FROM_OCML(R, f, width, tan)
// AMD's library takes a complex number as a vector.
#define FROM_OCML(R, f, width, name)                                                        \
  PAIR(R) __ocml_c##name##_##width(PAIR(R));                                                \
  WEAK R _Complex c##name##f(R _Complex z) {                                                \
    PAIR(R) result = __ocml_c##name##_##width((PAIR(R)){__real__ z, __imag__ z});           \
    return __builtin_complex((R)result[0], (R)result[1]);                                   \
  }
#define PAIR(R) R##_pair
typedef float float_pair __attribute__((ext_vector_type(2)));
typedef double double_pair __attribute__((ext_vector_type(2)));
COMPLEX_FUNCTIONS(float, f, f32)
COMPLEX_FUNCTIONS(double, , f64)
