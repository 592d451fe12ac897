// What the parts of the definedness check share about the bytes of memory.
#pragma once

#include "origins.h"

enum { WHOLE = 15 };  // a bit for each byte of a dword
enum { LONGEST_PADDING = 15 };

// The bytes of a dword that a run covers.
INLINE uint32_t covered(uint64_t dword, uint64_t address, uint64_t size) {
  uint32_t first = address > 4 * dword ? address & 3 : 0;
  return (1u << smaller(address + size - 4 * dword, 4)) - (1u << first);
}

// From a dword's bytes to those of a run of at most 64, and back.
INLINE uint64_t in_run(uint32_t bytes, uint64_t dword, uint64_t address) {
  return address > 4 * dword ? bytes >> (address & 3) : (uint64_t)bytes << (4 * dword - address);
}

INLINE uint32_t in_dword(uint64_t bytes, uint64_t dword, uint64_t address) {
  return (address > 4 * dword ? bytes << (address & 3) : bytes >> (4 * dword - address)) & WHOLE;
}

INLINE uint8_t *shadow_of(const struct region *region, uint64_t address) {
  return region->defined + (address / 4 - region->start / 4);
}

// Returns a bit for each undefined byte that a lane reads from an allocation.
uint64_t undefined_for(const struct access *, struct region *, uint64_t address);
void undefine_global(struct region *, uint64_t address, uint32_t size, uint64_t bytes);
// Changes the origin of an undefined byte of an allocation, if it was moved there.
void trace_back(const struct region *, struct origin *);

// padding.c. The address is that of an undefined byte of the region, or without one of LDS.
bool is_padding(const struct region *, const struct state *, uint64_t address);
bool is_spare_room(const struct region *, const struct state *, uint64_t address);
