// Follows undefined bytes through memory. definedness.py follows them through registers.
//
// Global memory has a shadow byte for each dword, with a bit for each defined byte, and MOVED. So has
// LDS, with a bit for each undefined byte, and above those the number of their origin. Private
// memory has a set of lanes for each byte.
//
// The host's stores to pinned and managed memory are not followed. It counts as undefined only while
// none of its pages has been touched. PyTorch fills new CPU tensors with junk, which shows by itself.
//
// A store's probe defines its bytes. Only if the kernel has a doubt about them does it then call
// `check_stored_*`, with these words: the lanes in doubt, the sources that can reach the store, the
// lanes with an undefined dword that is no mere copy, and the undefined lanes of each byte.
//
// A load's probe returns the lanes that have an undefined byte. Only if there are any does it fill in
// five words for each dword: the lanes for any of its bytes, and for each. A scalar load has one word
// for each dword, with its undefined bits.
#include "bounds.h"
#include "origins.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { WHOLE = 15, ORIGIN_SHIFT = 4 };
enum { MOVED = 16 };  // what is undefined was stored or copied here, and so need not be zero
enum { WORDS_PER_DWORD = 5, LONGEST_PADDING = 7, LARGEST_LONE_STRUCT = 64, LARGEST_STRUCT = 256 };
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

// New memory is zero. If it no longer is, the host has written to it directly.
static uint32_t undefined_in_dword(struct region *region, uint64_t dword) {
  uint32_t value = __atomic_load_n((uint32_t *)(4 * dword), __ATOMIC_ACQUIRE);
  uint32_t shadow = __atomic_load_n(shadow_of(region, 4 * dword), __ATOMIC_ACQUIRE);
  uint32_t undefined = ~shadow & WHOLE;
  if (value && !(shadow & MOVED) && !region->is_reused)
    for (uint32_t byte = 0; byte < 4; byte++)
      if (undefined >> byte & 1 && value >> 8 * byte & 0xFF) region->all_defined = true;
  return region->all_defined ? 0 : undefined;
}

INLINE bool goes_by_pages(const struct region *region) { return region->on_host && !region->is_reused; }

static bool is_untouched(const struct region *region) {
  unsigned char resident[256];
  uint64_t end = region->start + region->size, stride = sizeof resident * PAGE_BYTES;
  for (uint64_t at = region->start & -(uint64_t)PAGE_BYTES; at < end; at += stride) {
    uint64_t size = smaller(end - at, stride);
    if (mincore((void *)at, size, resident)) return false;
    for (uint32_t page = 0; page < divide_up(size, PAGE_BYTES); page++)
      if (resident[page] & 1) return false;
  }
  return true;
}

// A flag that is polled may well rely on the zeros of new pages.
static uint64_t undefined_on_host(const struct access *access, struct region *region) {
  bool is_flag = access->site->flags & POLLS || (access->site->flags & (SYNCHRONISES | UPDATES)) == SYNCHRONISES;
  if (is_flag || !is_untouched(region)) region->all_defined = true;
  return region->all_defined ? 0 : UINT64_MAX >> (64 - access->site->size);
}

// Returns a bit for each undefined byte, of at most 64.
INLINE uint64_t undefined_in_global(struct region *region, uint64_t address, uint32_t size) {
  uint64_t undefined = 0;
  for (uint64_t dword = address / 4; 4 * dword < address + size; dword++) {
    uint32_t bytes = covered(dword, address, size);
    if (bytes & ~*shadow_of(region, 4 * dword))
      undefined |= in_run(undefined_in_dword(region, dword) & bytes, dword, address);
  }
  return undefined;
}

static void undefine_global(struct region *region, uint64_t address, uint32_t size, uint64_t bytes) {
  uint64_t before = address / 4 - region->start / 4;
  if (before < region->defined_dwords) region->defined_dwords = before;
  for (uint64_t dword = address / 4; 4 * dword < address + size; dword++) {
    uint8_t *shadow = shadow_of(region, 4 * dword), undefined = in_dword(bytes, dword, address);
    if (!undefined) continue;
    __atomic_fetch_or(shadow, MOVED, __ATOMIC_RELEASE);
    __atomic_fetch_and(shadow, ~undefined, __ATOMIC_RELEASE);
  }
}

bool is_region_defined(struct region *region) {
  if (!region->all_defined && goes_by_pages(region) && !is_untouched(region)) region->all_defined = true;
  if (region->all_defined || !region->defined) return true;
  uint64_t at = region->defined_dwords, whole = region->size / 4;
  for (uint64_t eight; at + 8 <= whole; at += 8) {
    memcpy(&eight, region->defined + at, 8);
    if (~eight & 0x0F0F0F0F0F0F0F0F) break;
  }
  while (at < whole && !(~region->defined[at] & WHOLE)) at++;
  if (at != region->defined_dwords) region->defined_dwords = at;
  return at == whole && !(~region->defined[at] & ((1u << region->size % 4) - 1));
}

bool is_span_defined(const struct region *region, uint64_t address, uint64_t size) {
  if (region->all_defined || address + size - region->start <= 4 * region->defined_dwords) return true;
  const uint8_t *shadow = shadow_of(region, address);
  uint8_t common = WHOLE;
  for (uint64_t at = 0; at < (address % 4 + size + 3) / 4; at++) common &= shadow[at];
  return common == WHOLE;
}

// Another thread may be defining the dword's other bytes.
INLINE void define_edge(struct region *region, uint64_t dword, uint64_t address, uint64_t size) {
  uint8_t *shadow = shadow_of(region, 4 * dword), bytes = covered(dword, address, size);
  if (~*shadow & bytes) __atomic_fetch_or(shadow, bytes, __ATOMIC_RELAXED);
}

void define_span(struct region *region, uint64_t address, uint64_t size) {
  if (!region->all_defined && goes_by_pages(region)) region->all_defined = true;
  if (region->all_defined && !region->is_view) return;
  uint64_t first = (address + 3) / 4, end = (address + size) / 4;
  if (address & 3) define_edge(region, address / 4, address, size);
  if ((address + size) & 3 && end >= first) define_edge(region, end, address, size);
  if (end == first + 1) *shadow_of(region, 4 * first) = WHOLE;
  else if (end > first) memset(shadow_of(region, 4 * first), WHOLE, end - first);
}

void define_lds_bytes(struct group_values *values, uint32_t address, uint32_t size) {
  for (uint32_t dword = address / 4; 4 * dword < address + size; dword++) {
    uint8_t left = values->lds[dword] & ~covered(dword, address, size);
    values->lds[dword] = left & WHOLE ? left : 0;
  }
}

INLINE uint64_t undefined_in_lds(const struct group_values *values, uint32_t address, uint32_t size) {
  uint64_t undefined = 0;
  for (uint32_t dword = address / 4; 4 * dword < address + size; dword++)
    undefined |= in_run(values->lds[dword] & covered(dword, address, size), dword, address);
  return undefined;
}

INLINE uint64_t flat_address(enum space space, uint64_t address) {
  if (space == GLOBAL) return address;
  return (uint64_t)(space == LDS ? SHARED_APERTURE : PRIVATE_APERTURE) << 32 | address;
}

// Changes the origin of an undefined byte of global memory, if it was moved there.
static void trace_back(const struct region *region, struct origin *origin) {
  struct origin earlier;
  if (!(*shadow_of(region, origin->address) & MOVED) || !find_moved(region, origin->address, &earlier))
    return;
  if (earlier.party.site != NOBODY) {
    earlier.is_padding |= origin->is_padding;
    *origin = earlier;
  } else {
    origin->address = earlier.address;
    origin->is_copied = true;
  }
}

// An allocation, or without one the workgroup's LDS.
struct memory {
  const struct region *region;
  const struct state *state;
};

static bool is_in(struct memory memory, uint64_t address) {
  return memory.region ? holds(memory.region, address, 1) : address < memory.state->operation->lds_bytes;
}

static bool is_defined_in(struct memory memory, uint64_t address) {
  if (!is_in(memory, address)) return false;
  uint8_t shadow = memory.region ? *shadow_of(memory.region, address) : ~memory.state->values.lds[address / 4];
  return shadow >> address % 4 & 1;
}

// Counts the bytes from an address on that are all defined, or all not, up to one more than a limit.
static uint32_t run_length(struct memory memory, uint64_t address, int step, bool defined, uint32_t limit) {
  uint32_t length = 0;
  for (; length <= limit && is_in(memory, address) && is_defined_in(memory, address) == defined; address += step)
    length++;
  return length;
}

// Padding is a short gap that ends where a larger type could begin. It follows a few fields, or else
// it recurs. A longer stretch that lacks only its last element is more likely a fault.
static bool is_padding(struct memory memory, uint64_t address) {
  uint64_t start = address + 1 - run_length(memory, address, -1, false, LONGEST_PADDING);
  uint32_t length = run_length(memory, start, 1, false, LONGEST_PADDING);
  if (!length || length > LONGEST_PADDING || (start + length) % (length < 4 ? 2 : 8)) return false;
  uint32_t before = run_length(memory, start - 1, -1, true, LARGEST_STRUCT);
  if (!before || before > LARGEST_STRUCT) return false;
  if (before + length <= LARGEST_LONE_STRUCT || is_in(memory, start - before - 1)) return true;
  uint32_t after = run_length(memory, start + length, 1, true, LARGEST_STRUCT);
  return after == before;
}

static struct origin origin_of(const struct access *access, uint32_t lane, uint64_t undefined) {
  const struct state *state = access->state;
  uint64_t address = address_of(access, lane) + __builtin_ctzll(undefined);
  enum space space = resolve(access->space, &address);
  uint32_t number = 0;
  if (space == LDS) number = state->values.lds[address / 4] >> ORIGIN_SHIFT;
  if (space == SCRATCH) number = state->waves[access->wave].values.private_dwords[address / 4].origin;
  if (number) return state->values.origins[number - 1];
  struct origin origin = {party_of(state, access->number, access->wave, lane),
                          state->operation->summary.program, flat_address(space, address)};
  const struct region *region = space == GLOBAL ? region_for(access, address, 1) : NULL;
  if (region || space == LDS) origin.is_padding = is_padding((struct memory){region, state}, address);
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
  return &access->state->waves[access->wave].values.private_dwords[address / 4].defined[address % 4];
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
      if (!holds(region, address, size)) region = region_for(access, address, size);
      if (!region || !region->defined) continue;
      if (reads && !region->all_defined)
        undefined = goes_by_pages(region) ? undefined_on_host(access, region)
                                          : undefined_in_global(region, address, size);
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

// Returns the lanes in which a store to global memory is a use, and not a copy of padding.
static uint64_t using_lanes(const struct access *access, const uint64_t *words, uint64_t lanes,
                            const struct origin *origin) {
  if (access->state->operation->value_use == ONLY_COPIES) return 0;
  uint64_t whole = lanes;
  for (uint32_t at = 0; at < access->site->size; at++) whole &= words[EACH_BYTE + at];
  if (whole && access->site->size <= LONGEST_PADDING && origin->is_padding) whole = 0;
  return whole | (lanes & words[COMPUTED]);
}

static void undefine_lds(struct group_values *values, uint32_t address, uint32_t size,
                         uint64_t bytes, struct origin origin) {
  for (uint32_t dword = address / 4; 4 * dword < address + size; dword++) {
    uint32_t undefined = in_dword(bytes, dword, address);
    if (undefined)
      values->lds[dword] = number_origin(values, origin) << ORIGIN_SHIFT | undefined |
                           (values->lds[dword] & WHOLE);
  }
}

static void undefine_private(const struct access *access, uint64_t lanes, uint64_t address,
                             const uint64_t *each_byte, struct origin origin) {
  struct private_dword *dwords = access->state->waves[access->wave].values.private_dwords;
  for (uint32_t at = 0; at < access->site->size; at++) {
    if (!(each_byte[at] & lanes)) continue;
    *private_byte(access, address + at) &= ~(each_byte[at] & lanes);
    dwords[(address + at) / 4].origin = number_origin(&access->state->values, origin);
  }
}

static void follow_store(const struct access *access, uint64_t lanes) {
  struct state *state = access->state;
  const uint64_t *words = mask_row(state->group, 0);
  if (!(lanes &= words[IN_DOUBT] & state->waves[access->wave].lanes)) return;
  if (access->space != GLOBAL) leave_trace(state);
  uint64_t fitting = lanes, reported = 0, uses = 0;
  struct origin origin = blamed(state, access->wave, words[SOURCES], &fitting);
  if (access->space == GLOBAL || access->space == FLAT) uses = using_lanes(access, words, lanes, &origin);
  uint32_t size = access->site->size;
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    uint64_t address = address_of(access, lane), bytes = 0;
    for (uint32_t at = 0; at < size; at++) bytes |= (words[EACH_BYTE + at] >> lane & 1) << at;
    enum space space = resolve(access->space, &address);
    if (!bytes) continue;
    if (space == LDS) {
      if (is_within_lds(access, address, size)) undefine_lds(&state->values, address, size, bytes, origin);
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

#define STORED(name, space)                                                   \
  EXPORT uint64_t check_stored_##name(PROBE_PARAMETERS) {                     \
    struct access access = {*watcher_state(group), NULL, site, wave, pattern, space}; \
    access.site = &access.state->sites[site];                                 \
    follow_store(&access, lanes);                                             \
    return 0;                                                                 \
  }

STORED(global, GLOBAL)
STORED(lds, LDS)
STORED(scratch, SCRATCH)
STORED(flat, FLAT)

static struct origin origin_of_copy(const struct region *source, uint64_t address) {
  struct origin origin = {NO_PARTY, NOBODY, address};
  trace_back(source, &origin);
  return origin;
}

static void read_out(const struct operation *operation, struct region *source, uint64_t from,
                     uint64_t width) {
  if (!undefined_in_global(source, from, smaller(width, 64))) return;
  struct origin origin = origin_of_copy(source, from);
  report(origin.is_copied ? UNDEFINED_COPY : UNDEFINED,
         (struct party){operation->summary.number, 0, 0, 0, NOBODY, NOBODY},
         operation->summary.program, origin.party, origin.program, origin.address);
}

// Random data may hold the pattern once, so a dword counts only beside another, or as the last.
static bool is_junk(const uint8_t *bytes, uint64_t at, uint64_t size) {
  static const uint32_t junk = 0x7fedbeef;
  if (memcmp(bytes + at, &junk, 4)) return false;
  return at + 8 > size || !memcmp(bytes + at + 4, &junk, 4) || (at >= 4 && !memcmp(bytes + at - 4, &junk, 4));
}

// A target that counts as all defined must be covered wholly.
static void undefine_junk(struct region *target, uint64_t to, uint64_t from, uint64_t size) {
  for (uint64_t at = -from & 3; at + 4 <= size; at += 4) {
    if (!is_junk((const uint8_t *)from, at, size)) continue;
    if (target->all_defined) {
      target->all_defined = false;
      target->is_reused = true;
      define_span(target, to, size);
    }
    undefine_global(target, to + at, 4, WHOLE);
  }
}

// For a CPU tensor that a kernel is about to use in place.
EXPORT void check_find_junk(struct region *region) {
  if (region->defined) undefine_junk(region, region->start, region->start, region->size);
}

void define_row(const struct operation *operation, struct region *target, uint64_t to,
                struct region *source, uint64_t from, uint64_t width) {
  bool has_doubt = source && !source->on_host && !is_region_defined(source) && !is_span_defined(source, from, width);
  if (has_doubt && operation->value_use == READS_OUT) read_out(operation, source, from, width);
  if (target && goes_by_pages(target)) target->all_defined = true;
  if (!target || target->all_defined) return;
  // Where the two overlap, the source's shadow would be overwritten before it is read.
  if (!has_doubt || (to < from + width && from < to + width)) {
    define_span(target, to, width);
    if (operation->value_use == MAY_COPY_JUNK && !source) undefine_junk(target, to, from, width);
    return;
  }
  bool is_noted = false;
  for (uint64_t at = 0, size; at < width; at += size) {
    size = smaller(width - at, 64 - (to + at) % 4);
    uint64_t undefined = undefined_in_global(source, from + at, size);
    define_span(target, to + at, size);
    if (!undefined) continue;
    if (!is_noted)
      note_moved(target, to, width, origin_of_copy(source, from + at + __builtin_ctzll(undefined)));
    is_noted = true;
    undefine_global(target, to + at, size, undefined);
  }
}
