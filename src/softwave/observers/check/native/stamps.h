// Leaves the stamps of a load. See stamps.c.
#pragma once

#include "shadow.h"

#ifdef __AVX512BW__
#include <immintrin.h>
#endif

// A stamp's top bit is clear, so that one subtraction compares several.
enum { LAST_STAMP = 0x7FFF, STAMPS_PER_DISPATCH = 4096, KEPT_STAMPS = 16384 };

// Chooses with no branch, which would wait for a cache miss and then often be mispredicted.
INLINE void *place_if(bool condition, void *place, void *otherwise) {
  void *chosen = __builtin_unpredictable(condition) ? place : otherwise;
  __asm__("" : "+r"(chosen));
  return chosen;
}

// Only stamps that are older than the dispatch are written, so that threads can share a table's.
// This takes 1, 2 or 4.
INLINE void stamp_few(uint16_t *stamps, uint32_t count, uint16_t own, uint16_t first) {
  const uint64_t each = 0x0001000100010001ull >> (64 - 16 * count), tops = each << 15;
  uint64_t old = 0, fresh = own * each, ignored;
  memcpy(&old, stamps, 2 * count);
  bool is_older = count == 1 ? old < first : ~((old | tops) - first * each) & tops;
  memcpy(place_if(is_older, stamps, &ignored), &fresh, 2 * count);
}

// The mask has a bit for each of 32 stamps.
INLINE void stamp_some(const struct target *target, uint16_t *stamps, uint32_t mask) {
#ifdef __AVX512BW__
  __mmask32 older = _mm512_mask_cmplt_epu16_mask(mask, _mm512_maskz_loadu_epi16(mask, stamps),
                                                 _mm512_set1_epi16(target->first_stamp));
  if (older) _mm512_mask_storeu_epi16(stamps, older, _mm512_set1_epi16(target->stamp));
#else
  uint16_t own = target->stamp, first = target->first_stamp;
  if (mask == UINT32_MAX)
    for (int at = 0; at < 32; at += 4) stamp_few(stamps + at, 4, own, first);
  else
    for (; mask; mask &= mask - 1) stamp_few(stamps + __builtin_ctz(mask), 1, own, first);
#endif
}

INLINE void stamp_run(const struct target *target, uint16_t *stamps, uint64_t count) {
  // A masked load that overlaps a recent store waits for it, so short runs keep to their own bytes.
  uint16_t own = target->stamp, first = target->first_stamp;
  if (count == 1) return stamp_few(stamps, 1, own, first);
  if (count == 2) return stamp_few(stamps, 2, own, first);
  if (count <= 16 && count % 4 == 0) {
    for (uint32_t at = 0; at < count; at += 4) stamp_few(stamps + at, 4, own, first);
    return;
  }
  for (; count > 32; stamps += 32, count -= 32) stamp_some(target, stamps, UINT32_MAX);
  stamp_some(target, stamps, (1ull << count) - 1);
}

INLINE uint16_t *byte_stamps(const struct target *target) {
  struct shadow *shadow = target->region->shadow;
  return shadow->byte_stamps ? shadow->byte_stamps : byte_stamps_of(shadow);
}

INLINE void stamp_span(const struct target *target, uint64_t address, uint64_t size) {
  uint64_t offset = address - target->base;
  if ((address | size) & 3) stamp_run(target, byte_stamps(target) + offset, size);
  else stamp_run(target, target->dword_stamps + offset / 4, size / 4);
}
