// The probes of loads, stores and atomics. They take a wave's addresses apart into spans and lanes.
#include "lds.h"

enum { SHARED_APERTURE = 0x10000000, PRIVATE_APERTURE = 0x20000000 };  // see ir/launch.py
// A plain store by more lanes than this is data, not a flag.
enum { MOST_SIGNALLING_LANES = 4 };
enum { MOST_VECTOR_DWORDS = 4 };

INLINE uint64_t address_of(const struct group *group, const struct pattern *pattern,
                           enum space space, uint32_t lane) {
  bool narrow = space == LDS || space == SCRATCH;
  if (!pattern) return narrow ? group->addresses.narrow[lane] : group->addresses.wide[lane];
  uint32_t run = lane * pattern->runs >> __builtin_ctz(group->wave_size);
  uint64_t address = group->spare[run] + pattern->offsets[lane];
  return narrow ? (uint32_t)address : address;
}

INLINE enum space resolve(enum space space, uint64_t *address) {
  if (space != FLAT) return space;
  uint32_t aperture = *address >> 32;
  if (aperture != SHARED_APERTURE && aperture != PRIVATE_APERTURE) return GLOBAL;
  *address = (uint32_t)*address;
  return aperture == SHARED_APERTURE ? LDS : SCRATCH;
}

static void note_origin(const struct access *access, uint64_t lanes, uint64_t address) {
  struct origin *origins = access->state->waves[access->wave].origins;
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

// Lanes that share an address. A dword counts as defined once any of its bytes is.
static void check_private(const struct access *access, uint64_t lanes, uint64_t address) {
  struct state *state = access->state;
  struct group *group = state->group;
  const struct site *site = access->site;
  uint32_t bytes = state->operation->scratch_bytes, dwords = dwords_of(site);
  uint64_t end = address + site->size;
  if (end > bytes || (site->flags & HAS_LOCALS && (address < site->low || end > site->high))) {
    report_lane(access, OUTSIDE_PRIVATE, __builtin_ctzll(lanes), address);
    return;
  }
  uint64_t *defined = state->private_defined + access->wave * divide_up(bytes, 4) + address / 4;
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
  if (!(site->flags & POLLS)) return;
  const uint32_t *rows = (uint32_t *)group->scratch +
                         (access->wave * group->scratch_bytes + address) / 4 * group->wave_size;
  uint64_t *signature = &state->waves[access->wave].signature;
  for (uint32_t at = 0; at < dwords; at++)
    for (uint64_t left = lanes; left; left &= left - 1)
      *signature = *signature * 31 + rows[at * group->wave_size + __builtin_ctzll(left)];
}

static uint64_t lanes_without_any_value(const struct access *access) {
  uint64_t lanes = UINT64_MAX;
  for (uint32_t dwords = dwords_of(access->site), at = 0; at < dwords; at++)
    lanes &= *mask_row(access->state->group, dwords + at);
  return lanes;
}

// Which of two lanes wins is not defined, so they must agree.
static void compare_lanes(const struct access *access, enum space space, uint32_t lane,
                          uint32_t other, uint64_t address) {
  const struct state *state = access->state;
  uint32_t differs = 0, program = state->operation->summary.program;
  for (uint32_t at = 0; at < dwords_of(access->site); at++)
    differs |= state->group->data[at][lane] ^ state->group->data[at][other];
  if (differs)
    report(space == LDS ? LDS_LANES_RACE : GLOBAL_LANES_RACE,
           party_of(state, access->number, access->wave, lane), program,
           party_of(state, access->number, access->wave, other), program, address);
}

// Returns a bit for each dword that is undefined in any lane.
static uint32_t check_lanes(struct access *access, const struct pattern *pattern, uint64_t lanes,
                            enum space written_as) {
  struct state *state = access->state;
  struct group *group = state->group;
  uint32_t flags = access->site->flags, size = access->site->size, any_undefined = 0;
  bool is_store = (flags & (WRITES | UPDATES)) == WRITES;
  bool is_sparse = __builtin_popcountll(lanes) <= MOST_SIGNALLING_LANES;
  bool is_uniform = pattern && pattern->runs == 1 && pattern->least == pattern->most;
  bool signals = flags & WRITES &&
                 (flags & SYNCHRONISES || (flags & MAY_SIGNAL && (is_sparse || is_uniform)));
  access->may_collide = is_sparse || is_uniform;
  uint8_t last_lane[256];
  if (is_store) memset(last_lane, 0, sizeof last_lane);
  uint64_t undefined_lanes = 0, previous = UINT64_MAX, updates_undefined = 0, stores_undefined = 0;
  uint32_t undefined = 0;

  for (uint64_t left = lanes; left; left &= left - 1) {
    uint32_t lane = __builtin_ctzll(left);
    uint64_t whole = address_of(group, pattern, written_as, lane), address = whole;
    enum space space = resolve(written_as, &address);
    if (space == SCRATCH) {
      check_private(access, is_uniform ? lanes : 1ull << lane, address);
      if (is_uniform) break;
      continue;
    }
    if (is_store && !(flags & SYNCHRONISES)) {
      uint8_t *entry = &last_lane[whole * 0x9e3779b97f4a7c15ull >> 56];
      if (*entry && address_of(group, pattern, written_as, *entry - 1) == whole)
        compare_lanes(access, space, lane, *entry - 1, address);
      *entry = lane + 1;
    }
    if (whole != previous) {
      if (flags & UPDATES && address % size) report_lane(access, MISALIGNED, lane, address);
      undefined = space == LDS ? check_lds_lane(access, lane, address)
                               : check_global_lane(access, lane, address);
      if (signals && !(space == LDS && flags & PLAIN_IN_LDS))
        signal_flag(access, address, space == GLOBAL);
      previous = whole;
    }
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
    report_undefined(state, access->number, access->wave, stores_undefined | updates_undefined);
  if (flags & UPDATES) *mask_row(group, 0) = undefined_lanes;
  return any_undefined;
}

// The lanes of one run, if they make a span.
INLINE bool find_span(const struct access *access, const struct pattern *pattern, uint64_t base,
                      uint64_t lanes, bool writing, struct span *span) {
  uint32_t first = __builtin_ctzll(lanes), size = access->site->size;
  uint64_t packed = lanes >> first, bytes = size;
  if (pattern->step == (int32_t)size && !(packed & (packed + 1)))
    bytes *= __builtin_popcountll(lanes);
  else if (packed != 1 && (pattern->step || writing))
    return false;
  *span = (struct span){base + pattern->offsets[first], bytes / 4};
  return !((span->address | bytes) & 3);
}

INLINE bool check_span(const struct access *access, struct span span, enum space space,
                       bool writing) {
  if (space == LDS) span.address = (uint32_t)span.address;
  space = resolve(space, &span.address);
  if (space == LDS) return check_lds_span(access, span, writing);
  return space == GLOBAL && !(writing && span.dwords < 4) && check_global_span(access, span);
}

// Returns the lanes that are left to be checked one by one.
INLINE uint64_t check_spans(const struct access *access, const struct pattern *pattern,
                            uint64_t lanes, enum space space, bool writing) {
  const struct group *group = access->state->group;
  uint32_t length = group->wave_size >> __builtin_ctz(pattern->runs);
  uint64_t run_lanes = UINT64_MAX >> (64 - length), left = lanes;
  struct span span, done = {0};
  for (uint32_t run = 0; run < pattern->runs; run++) {
    uint64_t own = lanes & run_lanes << run * length;
    if (!own || !find_span(access, pattern, group->spare[run], own, writing, &span)) continue;
    // Runs that store to the same place must be compared.
    if (span.address == done.address && span.dwords == done.dwords) {
      if (writing) return lanes;
    } else if (!check_span(access, span, space, writing)) {
      continue;
    }
    left &= ~own;
    done = span;
  }
  return left;
}

// Has no pieces where there would be too many.
static void find_tiling(struct tiling *tiling, const struct pattern *pattern, uint32_t size,
                        uint32_t wave_size) {
  *tiling = (struct tiling){pattern, size};
  for (uint32_t lane = 0; lane < wave_size; lane++) {
    uint32_t run = lane * pattern->runs / wave_size;
    int64_t offset = pattern->offsets[lane];
    struct piece *piece = tiling->pieces, *end = piece + tiling->count;
    for (const struct piece *other = piece; other < end; other++)
      tiling->overlaps |= other->run != run || (offset < other->offset + (int64_t)other->bytes &&
                                                other->offset < offset + size);
    while (piece < end && (piece->run != run || (uint64_t)(offset - piece->offset) > piece->bytes))
      piece++;
    if (piece == end) {
      if (++tiling->count > MOST_PIECES) {
        tiling->count = 0;
        return;
      }
      *piece = (struct piece){0, offset, run};
    }
    piece->lanes |= 1ull << lane;
    if (offset + size - piece->offset > piece->bytes) piece->bytes = offset + size - piece->offset;
  }
}

// As `check_spans`.
INLINE uint64_t check_pieces(const struct access *access, const struct pattern *pattern,
                             uint64_t lanes, enum space space, bool writing) {
  const struct group *group = access->state->group;
  struct tiling *tiling = &access->state->tilings[access->number % REMEMBERED_TILINGS];
  if (tiling->pattern != pattern || tiling->size != access->site->size)
    find_tiling(tiling, pattern, access->site->size, group->wave_size);
  if (writing && tiling->overlaps) return lanes;
  for (const struct piece *piece = tiling->pieces; piece < tiling->pieces + tiling->count; piece++) {
    uint64_t address = group->spare[piece->run] + piece->offset;
    if (!(piece->lanes & ~lanes) && !((address | piece->bytes) & 3) &&
        check_span(access, (struct span){address, piece->bytes / 4}, space, writing))
      lanes &= ~piece->lanes;
  }
  return lanes;
}

INLINE void mark_result_defined(struct group *group) {
  for (uint32_t at = 0; at < MOST_VECTOR_DWORDS; at++) *mask_row(group, at) = 0;
}

// The waves of a tiled product all read the same rows. With no write since the barrier, the first
// reader's record stands for the rest.
INLINE struct lds_read as_remembered(const struct state *state, uint64_t lanes, uint32_t site,
                                     const struct pattern *pattern) {
  const uint64_t *bases = state->group->spare;
  return (struct lds_read){state->lds_version, lanes,
                           bases[0] << 32 | (uint32_t)bases[pattern->runs - 1], pattern, site};
}

INLINE bool repeats_clean_read(struct group *group, uint64_t lanes, uint32_t site, uint32_t wave,
                               const struct pattern *pattern) {
  struct state *state = enter(group);
  if (!pattern || state->lds_written_at >= state->waves[wave].ordered) return false;
  struct lds_read read = as_remembered(state, lanes, site, pattern);
  const struct lds_read *last = &state->clean_reads[site % REMEMBERED_READS];
  if (last->version != read.version || last->bases != read.bases || last->lanes != lanes ||
      last->pattern != pattern || last->site != site)
    return false;
  mark_result_defined(group);
  return true;
}

static __attribute__((noinline)) void hash_store(const struct access *access, uint64_t lanes,
                                                 const struct pattern *pattern, enum space space) {
  const struct group *group = access->state->group;
  struct wave *wave = &access->state->waves[access->wave];
  // The same atomic can change memory each time, and only a polled one's result is seen.
  if ((access->site->flags & (UPDATES | POLLS)) == UPDATES && lanes) wave->changes++;
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    wave->stored = mixed(wave->stored, address_of(group, pattern, space, lane));
    for (uint32_t at = 0; at < dwords_of(access->site); at++)
      wave->stored = mixed(wave->stored, group->data[at][lane]);
  }
}

INLINE uint64_t check_access(struct group *group, uint64_t lanes, uint32_t number, uint32_t wave,
                             const struct pattern *pattern, enum space space, bool writing) {
  struct state *state = enter(group);
  struct access access = {state, &state->sites[number], number, wave};
  uint32_t flags = access.site->flags, dwords = dwords_of(access.site);
  uint64_t undefined = 0;
  if (writing)
    for (uint32_t at = 0; at < dwords; at++) undefined |= *mask_row(group, dwords + at) & lanes;
  else
    mark_result_defined(group);
  if (writing && state->waves[wave].repeats >= REPEATS_BEFORE_HASHING)
    hash_store(&access, lanes, pattern, space);
  if (writing && space != LDS && space != SCRATCH) state->storing = true;
  if (writing && (space == LDS || space == FLAT)) {
    state->lds_version++;
    state->lds_written_at = state->now;
  }
  uint64_t given = lanes;
  if (flags & SCALAR) lanes &= 1;
  if (pattern && space != SCRATCH && !undefined && !(flags & (SYNCHRONISES | POLLS | MAY_SIGNAL)))
    lanes = pattern->step == IRREGULAR ? check_pieces(&access, pattern, lanes, space, writing)
                                       : check_spans(&access, pattern, lanes, space, writing);
  if (!lanes && space == LDS && !writing && pattern && pattern->runs <= 2)
    state->clean_reads[number % REMEMBERED_READS] = as_remembered(state, given, number, pattern);
  if (!lanes && !(flags & UPDATES)) return 0;
  uint32_t undefined_dwords = check_lanes(&access, pattern, lanes, space);
  return flags & SCALAR ? undefined_dwords : *mask_row(group, 0);
}

// After the access, so that whoever set the flag has published by then.
INLINE uint64_t acquire(struct group *group, uint64_t lanes, uint32_t site, uint32_t wave,
                        const struct pattern *pattern, enum space written_as) {
  struct state *state = enter(group);
  for (uint64_t previous = UINT64_MAX; lanes; lanes &= lanes - 1) {
    uint64_t address = address_of(group, pattern, written_as, __builtin_ctzll(lanes));
    enum space space = resolve(written_as, &address);
    bool is_flag = space == GLOBAL || (space == LDS && !(state->sites[site].flags & PLAIN_IN_LDS));
    if (address != previous && is_flag) observe_flag(state, wave, address, space == GLOBAL);
    previous = address;
  }
  return 0;
}

#define PARAMETERS \
  struct group *group, uint64_t lanes, uint32_t site, uint32_t wave, const struct pattern *pattern
#define PROBES(name, space)                                                              \
  static __attribute__((noinline)) uint64_t read_##name(PARAMETERS) {                    \
    return check_access(group, lanes, site, wave, pattern, space, false);                \
  }                                                                                      \
  EXPORT uint64_t check_read_##name(PARAMETERS) {                                        \
    if (space == LDS && repeats_clean_read(group, lanes, site, wave, pattern)) return 0; \
    return read_##name(group, lanes, site, wave, pattern);                               \
  }                                                                                      \
  EXPORT uint64_t check_write_##name(PARAMETERS) {                                       \
    return check_access(group, lanes, site, wave, pattern, space, true);                 \
  }                                                                                      \
  EXPORT uint64_t check_acquire_##name(PARAMETERS) {                                     \
    return acquire(group, lanes, site, wave, pattern, space);                            \
  }

PROBES(global, GLOBAL)
PROBES(lds, LDS)
PROBES(scratch, SCRATCH)
PROBES(flat, FLAT)
