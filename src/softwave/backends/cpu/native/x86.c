// Detects the best instruction set of host/x86.py that the processor and the kernel support.
#include "softwave.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool has(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

EXPORT const char *sw_host_isa(void) {
  uint32_t a, b, c, d, features, saved_state;
  __cpuid(1, a, b, features, d);
  if (!has(features, bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT)) return "sse2";
  if (!has(features, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE)) return "sse4";
  __asm__("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
  __cpuid_count(7, 0, a, b, c, d);
  if (!has(saved_state, 0x06) || !has(b, bit_AVX2 | bit_BMI | bit_BMI2)) return "sse4";
  uint32_t avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
  if (!has(saved_state, 0xe6) || !has(b, avx512)) return "avx2";
  // Gathers are slow on AMD's processors, and on Intel's earlier ones since the fix for Downfall.
  bool is_recent = has(d, bit_AVX512FP16);
  __cpuid(0, a, b, c, d);
  return is_recent && b == signature_INTEL_ebx ? "avx512fp16" : "avx512";
}
#endif
