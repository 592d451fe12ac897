// What amd_hsa_kernel_code.h needs to describe its bit fields, by softwave.
#pragma once
#include <stddef.h>
#include <stdint.h>

#define __ALIGNED__(bytes) __attribute__((aligned(bytes)))
#define AMD_HSA_BITS_CREATE_ENUM_ENTRIES(field, first, count) \
  field##_SHIFT = (first), field##_WIDTH = (count), field = ((1 << (count)) - 1) << (first)
#define AMD_HSA_BITS_GET(word, field) (((word) & field) >> field##_SHIFT)
#define AMD_HSA_BITS_SET(word, field, value) \
  ((word) = ((word) & ~field) | ((value) << field##_SHIFT & field))
