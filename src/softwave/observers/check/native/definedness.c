// Follows undefined bytes through memory. definedness.py follows them through registers.
//
// LDS has a shadow byte for each dword, with a bit for each undefined byte, and above those the
// number of their origin. Private memory has a set of lanes for each byte. See defined_bytes.c for
// the rest.
//
// A store's probe defines its bytes. Only if the kernel has a doubt about them does it then call
// `check_stored_*`, with these words: the lanes in doubt, the sources that can reach the store, the
// lanes with an undefined dword that is no mere copy, and the undefined lanes of each byte.
//
// A load's probe returns the lanes that have an undefined byte. Only if there are any does it fill
// in five words for each dword: the lanes for any of its bytes, and for each. A scalar load has one
// word for each dword, with its undefined bits.
#include "bounds.h"
#include "defined_bytes.h"

#include <stdlib.h>

enum { ORIGIN_SHIFT = 4, WORDS_PER_DWORD = 5 };
enum { IN_DOUBT, SOURCES, COMPUTED, EACH_BYTE };

struct private_dword {
  uint64_t defined[4];
  uint32_t origin;
};

static void *grown(void *block, uint32_t *capacity, uint32_t count, size_t size) {
  if (count <= *capacity) return block;
  free(block);
  if (!(block = calloc(*capacity = count, size))) abort();
  return block;
}

void reset_definedness(struct state *state) {
  struct group_values *values = &state->values;
  uint32_t dwords = divide_up(state->operation->lds_bytes, 4);
  values->lds = grown(values->lds, &values->lds_capacity, dwords, 1);
  if (dwords) memset(values->lds, WHOLE, dwords);
  values->origin_count = 0;
  dwords = divide_up(state->operation->scratch_bytes, 4);
  for (uint32_t wave = 0; wave < state->wave_count; wave++) {
    struct wave_values *own = &state->waves[wave].values;
    size_t size = sizeof *own->private_dwords;
    if (own->private_reach) memset(own->private_dwords, 0, own->private_reach * size);
    own->private_dwords = grown(own->private_dwords, &own->private_capacity, dwords, size);
    own->live_sources = own->private_reach = 0;
  }
}

void define_lds_bytes(struct group_values *values, uint32_t address, uint32_t size) {
  for (uint32_t dword = address / 4; 4 * dword < address + size; dword++) {
    uint8_t left = values->lds[dword] & ~covered(dword, address, size);
    values->lds[dword] = left & WHOLE ? left : 0;
  }
}

INLINE uint64_t undefined_in_lds(const struct group_values *values, uint32_t address,
                                 uint32_t size) {
  uint64_t undefined = 0;
  for (uint32_t dword = address / 4; 4 * dword < address + size; dword++)
    undefined |= in_run(values->lds[dword] & covered(dword, address, size), dword, address);
  return undefined;
}

INLINE uint64_t flat_address(enum space space, uint64_t address) {
  if (space == GLOBAL) return address;
  return (uint64_t)(space == LDS ? SHARED_APERTURE : PRIVATE_APERTURE) << 32 | address;
}

INLINE struct private_dword *private_at(const struct access *access, uint64_t address) {
  return &access->state->waves[access->wave].values.private_dwords[address / 4];
}

static struct origin origin_of(const struct access *access, uint32_t lane, uint64_t undefined) {
  const struct state *state = access->state;
  uint64_t address = address_of(access, lane) + __builtin_ctzll(undefined);
  enum space space = resolve(access->space, &address);
  uint32_t number = 0;
  if (space == LDS) number = state->values.lds[address / 4] >> ORIGIN_SHIFT;
  if (space == SCRATCH) number = private_at(access, address)->origin;
  if (number) return state->values.origins[number - 1];
  struct origin origin = {party_of(state, access->number, access->wave, lane),
                          state->operation->summary.program, flat_address(space, address)};
  const struct region *region = space == GLOBAL ? region_for(access, address, 1) : NULL;
  if (region || space == LDS) {
    origin.is_padding = is_padding(region, state, address);
    origin.is_spare = !origin.is_padding && is_spare_room(region, state, address);
  }
  // A gap of a whole dword on the stack is more likely a variable.
  if (space == SCRATCH) origin.is_padding = private_at(access, address)->defined[0] >> lane & 1;
  if (region) trace_back(region, &origin);
  return origin;
}

// What a load has found so far.
struct loaded {
  uint64_t lanes, *words;
  bool has_whole;  // some lane has nothing but undefined bytes, and so no mere padding
  struct origin origin;
};

static void add_undefined(const struct access *access, struct loaded *loaded, uint64_t lanes,
                          uint64_t bytes) {
  uint32_t flags = access->site->flags, size = access->site->size, dwords = dwords_of(access->site);
  bool is_whole = __builtin_popcountll(bytes) == (int)size;
  if (flags & UPDATES && !is_whole) return;  // it may be the dword around a byte or a short
  if (!loaded->lanes || (is_whole && !loaded->has_whole))
    loaded->origin = origin_of(access, __builtin_ctzll(lanes), bytes);
  if (!loaded->lanes && !(flags & UPDATES))
    memset(loaded->words, 0, WORDS_PER_DWORD * dwords * sizeof *loaded->words);
  loaded->has_whole |= is_whole;
  loaded->lanes |= flags & SCALAR ? UINT64_MAX : lanes;
  for (; bytes && !(flags & UPDATES); bytes &= bytes - 1) {
    uint32_t byte = __builtin_ctzll(bytes);
    if (flags & SCALAR) {
      loaded->words[byte / 4] |= 0xFFull << byte % 4 * 8;
    } else {
      loaded->words[WORDS_PER_DWORD * (byte / 4)] |= lanes;
      loaded->words[WORDS_PER_DWORD * (byte / 4) + 1 + byte % 4] |= lanes;
    }
  }
}

INLINE uint64_t *private_byte(const struct access *access, uint64_t address) {
  return &private_at(access, address)->defined[address % 4];
}

// For lanes that share an address.
static void follow_private(const struct access *access, struct loaded *loaded, uint64_t lanes,
                           uint64_t address) {
  uint32_t size = access->site->size;
  if (access->site->flags & WRITES) {
    uint32_t *reach = &access->state->waves[access->wave].values.private_reach;
    if (address + size > 4 * *reach) *reach = divide_up(address + size, 4);
    for (uint32_t at = 0; at < size; at++) *private_byte(access, address + at) |= lanes;
    return;
  }
  uint64_t left = 0;
  for (uint32_t at = 0; at < size; at++) left |= lanes & ~*private_byte(access, address + at);
  while (left) {  // takes the lanes that are like the first
    uint64_t alike = left, first = left & -left, bytes = 0;
    for (uint32_t at = 0; at < size; at++) {
      uint64_t defined = *private_byte(access, address + at);
      alike &= defined & first ? defined : ~defined;
      bytes |= (uint64_t)!(defined & first) << at;
    }
    add_undefined(access, loaded, alike, bytes);
    left &= ~alike;
  }
}

uint64_t follow_lanes(const struct access *access, uint64_t lanes) {
  struct group_values *values = &access->state->values;
  uint32_t flags = access->site->flags, size = access->site->size;
  bool reads = !(flags & WRITES) || (flags & (UPDATES | OVERWRITES)) == UPDATES;
  struct loaded loaded = {0, mask_row(access->state->group, 0)};
  struct region *region = NULL;
  uint64_t in_global = 0;
  for (uint64_t left = lanes, these; left; left &= ~these) {
    these = is_uniform(access) ? left : left & -left;
    uint64_t address = address_of(access, __builtin_ctzll(left)), undefined = 0;
    enum space space = resolve(access->space, &address);
    if (space == SCRATCH) {
      follow_private(access, &loaded, these, address);
    } else if (space == LDS) {
      if (reads) undefined = undefined_in_lds(values, address, size);
      else define_lds_span(values, address, size);
      if (undefined) add_undefined(access, &loaded, these, undefined);
    } else {
      if (!holds(region, address, size) || region->extents)
        region = region_for(access, address, size);
      if (!region || !region->defined) continue;
      if (reads && !region->all_defined) undefined = undefined_for(access, region, address);
      if (undefined) add_undefined(access, &loaded, these, undefined);
      if (flags & WRITES) define_span(region, address, size);
      in_global |= these;
    }
  }
  if (flags & UPDATES && loaded.lanes & in_global) {
    report_undefined(access, loaded.lanes & in_global, loaded.origin);
    loaded.lanes &= ~in_global;
  }
  if (loaded.lanes) note_source(access, loaded.lanes, loaded.origin);
  return loaded.lanes;
}

// A large struct is stored in the widest pieces, and what is left of it lies far apart.
static bool may_store_structs(const struct access *access, uint64_t active) {
  if (access->site->size > LONGEST_PADDING) return true;
  uint64_t pairs = active & active >> 1;
  if (!pairs) return false;
  uint32_t lane = __builtin_ctzll(pairs);
  return llabs((int64_t)(address_of(access, lane + 1) - address_of(access, lane))) > 16;
}

// Returns the lanes in which a store to global memory is a use, and not a copy of padding.
static uint64_t using_lanes(const struct access *access, const uint64_t *words, uint64_t active,
                            const struct origin *origin) {
  if (access->state->operation->value_use == ONLY_COPIES) return 0;
  uint64_t whole = active;
  for (uint32_t at = 0; at < access->site->size; at++) whole &= words[EACH_BYTE + at];
  if (whole && access->site->size <= LONGEST_PADDING && origin->is_padding) whole = 0;
  if (whole && origin->is_spare && may_store_structs(access, active)) whole = 0;
  return whole | (active & words[COMPUTED]);
}

static void undefine_lds(struct group_values *values, uint32_t address, uint32_t size,
                         uint64_t bytes, struct origin origin) {
  for (uint32_t dword = address / 4; 4 * dword < address + size; dword++) {
    uint32_t undefined = in_dword(bytes, dword, address);
    if (undefined)
      values->lds[dword] =
          number_origin(values, origin) << ORIGIN_SHIFT | undefined | (values->lds[dword] & WHOLE);
  }
}

static void undefine_private(const struct access *access, uint64_t lanes, uint64_t address,
                             const uint64_t *each_byte, struct origin origin) {
  for (uint32_t at = 0; at < access->site->size; at++) {
    if (!(each_byte[at] & lanes)) continue;
    *private_byte(access, address + at) &= ~(each_byte[at] & lanes);
    private_at(access, address + at)->origin = number_origin(&access->state->values, origin);
  }
}

static void follow_store(const struct access *access, uint64_t lanes) {
  struct state *state = access->state;
  const uint64_t *words = mask_row(state->group, 0);
  uint64_t active = lanes & state->waves[access->wave].lanes;
  if (!(lanes = active & words[IN_DOUBT])) return;
  if (access->space != GLOBAL) leave_trace(state);
  uint64_t fitting = lanes, reported = 0, uses = 0;
  struct origin origin = blamed(state, access->wave, words[SOURCES], &fitting);
  if (access->space == GLOBAL || access->space == FLAT)
    uses = using_lanes(access, words, active, &origin);
  uint32_t size = access->site->size;
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    uint64_t address = address_of(access, lane), bytes = 0;
    for (uint32_t at = 0; at < size; at++) bytes |= (words[EACH_BYTE + at] >> lane & 1) << at;
    enum space space = resolve(access->space, &address);
    if (!bytes) continue;
    if (space == LDS) {
      if (is_within_lds(access, address, size))
        undefine_lds(&state->values, address, size, bytes, origin);
    } else if (space == SCRATCH) {
      if (is_within_private(access, address, size))
        undefine_private(access, 1ull << lane, address, words + EACH_BYTE, origin);
    } else if (uses >> lane & 1) {
      reported |= 1ull << lane;  // and defined from here on, so that one fault is one finding
    } else {
      struct region *region = region_for(access, address, size);
      if (!region || !region->defined || region->all_defined) continue;
      if (!holds(region, origin.address, 1)) note_moved(region, address, size, origin);
      undefine_global(region, address, size, bytes);
    }
  }
  if (!reported) return;
  origin = blamed(state, access->wave, words[SOURCES], &reported);
  report_undefined(access, reported, origin);
}

#define STORED(name, space)                                                           \
  EXPORT uint64_t check_stored_##name(PROBE_PARAMETERS) {                             \
    struct access access = {*watcher_state(group), NULL, site, wave, pattern, space}; \
    access.site = &access.state->sites[site];                                         \
    follow_store(&access, lanes);                                                     \
    return 0;                                                                         \
  }

STORED(global, GLOBAL)
STORED(lds, LDS)
STORED(scratch, SCRATCH)
STORED(flat, FLAT)
