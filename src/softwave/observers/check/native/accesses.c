// The probes of loads, stores and atomics. They take a wave's addresses apart into spans and lanes.
#include "lds.h"

// Which of two lanes wins is not defined, so they must agree.
static void compare_lanes(const struct access *access, enum space space, uint32_t lane,
                          uint32_t other, uint64_t address) {
  const struct state *state = access->state;
  uint32_t differs = 0, program = state->operation->summary.program;
  for (uint32_t at = 0; at < dwords_of(access->site); at++)
    differs |= state->group->data[at][lane] ^ state->group->data[at][other];
  if (lanes_conflict(access->site->flags, differs))
    report(space == LDS ? LDS_LANES_RACE : GLOBAL_LANES_RACE,
           party_of(state, access->number, access->wave, lane), program,
           party_of(state, access->number, access->wave, other), program, address);
}

// Returns the lanes that are within the bounds of LDS and of private memory.
static uint64_t check_lanes(struct access *access, uint64_t lanes) {
  uint32_t flags = access->site->flags, size = access->site->size;
  bool is_store = (flags & (WRITES | UPDATES | SYNCHRONISES)) == WRITES;
  access->may_collide = __builtin_popcountll(lanes) <= 4 || is_uniform(access);
  uint8_t last_lane[256];
  if (is_store) memset(last_lane, 0, sizeof last_lane);
  for (uint64_t left = lanes, previous = UINT64_MAX; left; left &= left - 1) {
    uint32_t lane = __builtin_ctzll(left);
    uint64_t whole = address_of(access, lane), address = whole;
    enum space space = resolve(access->space, &address);
    if (space != GLOBAL && !(space == LDS ? is_within_lds : is_within_private)(access, address, size)) {
      if (whole != previous)
        report_lane(access, space == LDS ? OUTSIDE_LDS : OUTSIDE_PRIVATE, lane, address);
      lanes &= ~(1ull << lane);
    } else if (space == SCRATCH) {
      if (is_uniform(access)) break;
    } else {
      if (is_store) {
        uint8_t *entry = &last_lane[whole * 0x9e3779b97f4a7c15ull >> 56];
        if (*entry && address_of(access, *entry - 1) == whole)
          compare_lanes(access, space, lane, *entry - 1, address);
        *entry = lane + 1;
      }
      if (whole == previous) continue;
      if (flags & UPDATES && address % size) report_lane(access, MISALIGNED, lane, address);
      if (space == LDS) check_lds_lane(access, lane, address);
      else check_global_lane(access, lane, address);
    }
    previous = whole;
  }
  return lanes;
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
  if (!pattern || state->lds_written_at >= state->waves[wave].order.ordered) return false;
  struct lds_read read = as_remembered(state, lanes, site, pattern);
  const struct lds_read *last = &state->clean_reads[site % REMEMBERED_READS];
  return last->version == read.version && last->bases == read.bases && last->lanes == lanes &&
         last->pattern == pattern && last->site == site;
}

INLINE uint64_t check_access(struct group *group, uint64_t lanes, uint32_t number, uint32_t wave,
                             const struct pattern *pattern, enum space space, bool writing) {
  struct access access = access_of(group, lanes, number, wave, pattern, space);
  struct state *state = access.state;
  uint32_t flags = access.site->flags;
  if (writing && state->waves[wave].repeats >= REPEATS_BEFORE_HASHING) hash_store(&access, lanes);
  if (writing && space != LDS && space != SCRATCH) state->storing = true;
  if (writing && (space == LDS || space == FLAT)) {
    state->lds_version++;
    state->lds_written_at = state->now;
  }
  uint64_t given = lanes;
  if (flags & SCALAR) lanes &= 1;
  if (pattern && space != SCRATCH && !(flags & (SYNCHRONISES | POLLS | MAY_SIGNAL)))
    lanes = pattern->step == IRREGULAR ? check_pieces(&access, pattern, lanes, space, writing)
                                       : check_spans(&access, pattern, lanes, space, writing);
  if (!lanes && space == LDS && !writing && pattern && pattern->runs <= 2)
    state->clean_reads[number % REMEMBERED_READS] = as_remembered(state, given, number, pattern);
  if (!lanes && !(flags & UPDATES)) return 0;
  lanes = check_lanes(&access, lanes);
  if (flags & POLLS) note_polls(&access, lanes);
  uint64_t result = follow_lanes(&access, lanes);
  if (writing && flags & (SYNCHRONISES | MAY_SIGNAL)) signal_flags(&access, lanes);
  return result;
}

#define PROBES(name, space)                                                              \
  static __attribute__((noinline)) uint64_t read_##name(PROBE_PARAMETERS) {              \
    return check_access(group, lanes, site, wave, pattern, space, false);                \
  }                                                                                      \
  EXPORT uint64_t check_read_##name(PROBE_PARAMETERS) {                                  \
    if (space == LDS && repeats_clean_read(group, lanes, site, wave, pattern)) return 0; \
    return read_##name(group, lanes, site, wave, pattern);                               \
  }                                                                                      \
  EXPORT uint64_t check_write_##name(PROBE_PARAMETERS) {                                 \
    return check_access(group, lanes, site, wave, pattern, space, true);                 \
  }

PROBES(global, GLOBAL)
PROBES(lds, LDS)
PROBES(scratch, SCRATCH)
PROBES(flat, FLAT)
