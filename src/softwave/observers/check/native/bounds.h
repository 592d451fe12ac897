// The bounds of accesses to LDS and to private memory.
#pragma once

#include "check.h"

// Also asked of the hull of a wave's addresses, so it must hold for every part of what passes.
INLINE bool is_within_lds(const struct access *access, uint64_t address, uint64_t size) {
  return address >= access->site->low &&
         address + size <= smaller(access->site->high, access->state->operation->lds_bytes);
}

INLINE bool is_within_private(const struct access *access, uint64_t address, uint64_t size) {
  const struct site *site = access->site;
  uint64_t end = address + size;
  return end <= access->state->operation->scratch_bytes &&
         (!(site->flags & HAS_LOCALS) || (address >= site->low && end <= site->high));
}
