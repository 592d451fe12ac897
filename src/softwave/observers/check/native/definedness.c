// Follows undefined values through memory. definedness.py follows them through registers.
#include "check.h"

#include <stdlib.h>

enum { MOST_VECTOR_DWORDS = 4 };

static void *grown(void *block, size_t *capacity, size_t bytes) {
  if (bytes <= *capacity) return block;
  free(block);
  if (!(block = malloc(*capacity = bytes))) abort();
  return block;
}

void reset_definedness(struct state *state) {
  struct group_values *values = &state->values;
  size_t bytes = state->wave_count * divide_up(state->operation->scratch_bytes, 4) * 8;
  values->private_defined = grown(values->private_defined, &values->private_capacity, bytes);
  if (bytes) memset(values->private_defined, 0, bytes);
  bytes = divide_up(state->operation->lds_bytes, 4);
  values->lds_undefined = grown(values->lds_undefined, &values->lds_capacity, bytes);
  if (bytes) memset(values->lds_undefined, ALL_BYTES, bytes);
  for (uint32_t wave = 0; wave < state->wave_count; wave++)
    for (int index = 0; index < REMEMBERED_ORIGINS; index++)
      state->waves[wave].values.origins[index].lanes = 0;
}

static void note_origin(const struct access *access, uint64_t lanes, uint64_t address) {
  struct origin *origins = access->state->waves[access->wave].values.origins;
  if (origins->lanes && origins->site == access->number) {
    if (!(origins->lanes & lanes) && origins->lanes < lanes) {
      origins->lanes |= lanes;
      return;
    }
  } else {
    memmove(origins + 1, origins, (REMEMBERED_ORIGINS - 1) * sizeof *origins);
  }
  *origins = (struct origin){access->number, lanes, address};
}

// The value is blamed on the latest load that gave one of these lanes something undefined.
static void report_undefined(struct state *state, uint32_t site, uint32_t wave, uint64_t lanes) {
  const struct origin *origins = state->waves[wave].values.origins, *origin = origins;
  for (int index = REMEMBERED_ORIGINS; index--;)
    if (origins[index].lanes & lanes) origin = &origins[index];
  if (origin->lanes & lanes) lanes &= origin->lanes;
  uint32_t lane = __builtin_ctzll(lanes), program = state->operation->summary.program;
  struct party load = origin->lanes ? party_of(state, origin->site, wave, lane) : NO_PARTY;
  report(UNDEFINED, party_of(state, site, wave, lane), program, load, program, origin->address);
}

EXPORT uint64_t check_use(struct group *group, uint64_t lanes, uint32_t site, uint32_t wave,
                          const struct pattern *unused) {
  struct state *state = enter(group);
  lanes &= *mask_row(group, 0) & state->waves[wave].lanes;
  if (lanes) report_undefined(state, site, wave, lanes);
  return 0;
}

// New memory is zero. If it no longer is, the host has written to it directly.
static bool is_undefined(struct region *region, uint64_t dword, uint32_t bytes) {
  if (region->all_defined) return false;
  uint32_t value = __atomic_load_n((uint32_t *)(4 * dword), __ATOMIC_ACQUIRE);
  uint8_t defined = __atomic_load_n(&region->defined[index_in(region, 4 * dword)], __ATOMIC_ACQUIRE);
  if (value && !defined && !region->is_reused) region->all_defined = true;
  return !region->all_defined && !(defined & bytes);
}

INLINE void define(uint8_t *defined, uint32_t bytes) {
  if (bytes == ALL_BYTES) *defined = ALL_BYTES;
  else if (~*defined & bytes) __atomic_fetch_or(defined, bytes, __ATOMIC_RELAXED);
}

bool is_region_defined(struct region *region) { return region->all_defined; }

bool is_span_defined(const struct region *region, uint64_t address, uint64_t size) {
  return region->all_defined || (!((address | size) & 3) &&
                                 !memchr(region->defined + index_in(region, address), 0, size / 4));
}

void define_span(struct region *region, uint64_t address, uint64_t size) {
  uint8_t *defined = region->defined + index_in(region, address);
  if (!((address | size) & 3)) memset(defined, ALL_BYTES, size / 4);
  else
    for (uint64_t dword = address / 4; 4 * dword < address + size; dword++)
      define(defined++, bytes_in(dword, address, address + size));
}

bool is_lds_span_defined(const struct group_values *values, uint32_t address, uint32_t size) {
  uint8_t undefined = 0;
  for (uint32_t dword = address / 4; 4 * dword < address + size; dword++)
    undefined |= values->lds_undefined[dword];
  return !undefined;
}

void define_lds_span(struct group_values *values, uint32_t address, uint32_t size) {
  for (uint32_t dword = address / 4; 4 * dword < address + size; dword++)
    values->lds_undefined[dword] &= ~bytes_in(dword, address, address + size);
}

void define_row(struct region *to, uint64_t address, const struct region *source,
                uint64_t from, uint64_t width) {
  if (to->all_defined) return;
  bool copies = source && !source->all_defined && (address ^ from) % 4 == 0;
  uint8_t *defined = to->defined + index_in(to, address);
  for (uint64_t dword = address / 4, at = 0; 4 * dword < address + width; dword++, at++) {
    uint32_t bytes = bytes_in(dword, address, address + width);
    bool stays_undefined = copies && bytes == ALL_BYTES && !((uint32_t *)(from & -4ull))[at] &&
                           !source->defined[index_in(source, from) + at];
    if (stays_undefined) defined[at] = 0;
    else define(&defined[at], bytes);
  }
  // What it held before is still there until the copy runs.
  if (copies) to->is_reused = true;
}

// From the undefined dwords of memory to those of registers, which may each take from two.
INLINE uint32_t straddled(uint32_t undefined, uint64_t address, uint32_t size) {
  return address % 4 + smaller(size, 4) > 4 ? undefined & undefined >> 1 : undefined;
}

// Lanes that share an address. A dword counts as defined once any of its bytes is.
static void follow_private(const struct access *access, uint64_t lanes, uint64_t address) {
  struct state *state = access->state;
  struct group *group = state->group;
  const struct site *site = access->site;
  uint32_t bytes = state->operation->scratch_bytes, dwords = dwords_of(site);
  uint64_t *defined = state->values.private_defined + access->wave * divide_up(bytes, 4) + address / 4;
  if (site->flags & WRITES) {
    bool is_whole = site->size >= 4 && address % 4 == 0;
    for (uint32_t at = 0; 4 * at < address % 4 + site->size; at++) {
      uint64_t good = lanes & ~*mask_row(group, dwords + smaller(at, dwords - 1));
      defined[at] = (is_whole ? defined[at] & ~lanes : defined[at]) | good;
    }
    return;
  }
  uint64_t any = 0;
  for (uint32_t at = 0; at < dwords; at++) {
    *mask_row(group, at) |= lanes & ~defined[at];
    any |= lanes & ~defined[at];
  }
  if (any) note_origin(access, any, (uint64_t)PRIVATE_APERTURE << 32 | address);
}

// This and the next return a bit for each undefined dword of a load.
static uint32_t follow_lds(const struct access *access, uint32_t lane, uint32_t address) {
  uint32_t flags = access->site->flags, end = address + access->site->size, undefined = 0;
  for (uint32_t dword = address / 4, index = 0; 4 * dword < end; dword++, index++) {
    uint8_t *shadow = &access->state->values.lds_undefined[dword];
    uint32_t bytes = bytes_in(dword, address, end), first = index ? 4 * dword - address : 0;
    undefined |= ((*shadow & bytes) == bytes) << index;
    if (!(flags & WRITES)) continue;
    if (!(flags & UPDATES) || flags & OVERWRITES) *shadow &= ~bytes;
    if (*mask_row(access->state->group, dwords_of(access->site) + first / 4) >> lane & 1)
      *shadow |= bytes;
  }
  return straddled(undefined, address, access->site->size);
}

static uint32_t follow_global(const struct access *access, uint64_t address) {
  uint32_t flags = access->site->flags, size = access->site->size, undefined = 0;
  struct region *region = region_for(access, address, size);
  if (!region || !region->defined) return 0;
  bool uses_value = !(flags & WRITES) || (flags & (UPDATES | OVERWRITES)) == UPDATES;
  uint8_t *defined = region->defined + index_in(region, address);
  for (uint64_t dword = address / 4, index = 0; 4 * dword < address + size; dword++, index++) {
    uint32_t bytes = bytes_in(dword, address, address + size);
    if (uses_value && !(defined[index] & bytes))
      undefined |= is_undefined(region, dword, bytes) << index;
    if (flags & WRITES && defined[index] != ALL_BYTES) define(&defined[index], bytes);
  }
  return straddled(undefined, address, size);
}

static uint64_t lanes_without_any_value(const struct access *access) {
  uint64_t lanes = UINT64_MAX;
  for (uint32_t dwords = dwords_of(access->site), at = 0; at < dwords; at++)
    lanes &= *mask_row(access->state->group, dwords + at);
  return lanes;
}

bool begin_access(const struct access *access, uint64_t lanes) {
  struct group *group = access->state->group;
  uint64_t undefined = 0;
  if (access->site->flags & WRITES)
    for (uint32_t dwords = dwords_of(access->site), at = 0; at < dwords; at++)
      undefined |= *mask_row(group, dwords + at) & lanes;
  else
    for (uint32_t at = 0; at < MOST_VECTOR_DWORDS; at++) *mask_row(group, at) = 0;
  return !undefined;
}

uint64_t follow_lanes(const struct access *access, uint64_t lanes) {
  struct group *group = access->state->group;
  uint32_t flags = access->site->flags, undefined = 0, any_undefined = 0;
  bool is_store = (flags & (WRITES | UPDATES)) == WRITES;
  uint64_t undefined_lanes = 0, previous = UINT64_MAX, updates_undefined = 0, stores_undefined = 0;
  for (uint64_t left = lanes; left; left &= left - 1) {
    uint32_t lane = __builtin_ctzll(left);
    uint64_t whole = address_of(access, lane), address = whole;
    enum space space = resolve(access->space, &address);
    if (space == SCRATCH) {
      follow_private(access, is_uniform(access) ? lanes : 1ull << lane, address);
      if (is_uniform(access)) break;
      continue;
    }
    if (whole != previous)
      undefined = space == LDS ? follow_lds(access, lane, address) : follow_global(access, address);
    previous = whole;
    if (space == GLOBAL && flags & WRITES) stores_undefined |= 1ull << lane;
    if (!undefined || is_store) continue;
    note_origin(access, flags & SCALAR ? UINT64_MAX : 1ull << lane,
                space == LDS ? (uint64_t)SHARED_APERTURE << 32 | address : address);
    any_undefined |= undefined;
    if (flags & UPDATES) {
      *(space == GLOBAL ? &updates_undefined : &undefined_lanes) |= 1ull << lane;
      continue;
    }
    for (uint32_t at = 0; at < MOST_VECTOR_DWORDS; at++)
      *mask_row(group, at) |= (uint64_t)(undefined >> at & 1) << lane;
  }
  if (stores_undefined) stores_undefined &= lanes_without_any_value(access);
  if (stores_undefined | updates_undefined)
    report_undefined(access->state, access->number, access->wave, stores_undefined | updates_undefined);
  if (flags & UPDATES) *mask_row(group, 0) = undefined_lanes;
  return flags & SCALAR ? any_undefined : *mask_row(group, 0);
}
