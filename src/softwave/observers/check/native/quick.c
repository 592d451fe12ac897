// The probes of plain loads and stores in global memory, for the case that nearly all are: the site
// stays within the memory that it used last, and nothing but stamps or cells is left to do.
// Anything else starts again in accesses.c.
#include "stamps.h"

// Lanes that step evenly, such as over a field of an array of structures, touch dwords like a comb.
struct comb {
  uint64_t teeth;
  uint32_t period, phase, advance;
};

INLINE bool is_comb(const struct pattern *pattern, uint32_t size) {
  return pattern && (uint32_t)pattern->step <= SHADOWED_LINE && !((pattern->step | size) & 3);
}

// It is to be read from so many dwords before the first lane's.
INLINE struct comb comb_of(const struct pattern *pattern, uint32_t size, uint32_t lead) {
  uint32_t period = pattern->step / 4;
  if (period <= size / 4) return (struct comb){UINT64_MAX, 1};
  struct comb comb = {(1ull << size / 4) - 1, period, (32 * period - lead) % period, 32 % period};
  for (uint32_t shift = period; shift < 64; shift *= 2) comb.teeth |= comb.teeth << shift;
  return comb;
}

// Returns a bit for each of the next 32 dwords, as far as so many are left.
INLINE uint32_t take_teeth(struct comb *comb, uint64_t left) {
  uint32_t teeth = comb->teeth >> comb->phase & ((1ull << smaller(left, 32)) - 1);
  comb->phase += comb->advance;
  comb->phase -= comb->phase >= comb->period ? comb->period : 0;
  return teeth;
}

INLINE const struct target *quick_target(const struct state *state, uint32_t site) {
  if (site >= state->target_count) return NULL;
  const struct target *target = &state->targets[site];
  return target->quick_version == targets_version && target->region->usable ? target : NULL;
}

// Returns false at a lane that is outside the target, or misaligned.
INLINE bool stamp_each(const struct target *target, const uint64_t *addresses, uint64_t lanes,
                       uint32_t size) {
  uint32_t unit = size % 4 ? 1 : 4, count = size / unit;
  uint16_t *stamps = unit == 4 ? target->dword_stamps : byte_stamps(target);
  uint16_t own = target->stamp, first = target->first_stamp;
  uint64_t start = target->start, room = target->size - size;
  if (size > target->size || start % unit) return false;
  stamps += (start - target->base) / unit;
  for (; lanes; lanes &= lanes - 1) {
    // A misaligned offset rotates into the top bits.
    uint64_t at = __builtin_rotateright64(addresses[__builtin_ctzll(lanes)] - start, unit / 2);
    if (at > room / unit) return false;
    if (count == 3) stamp_few(stamps + at + 2, 1, own, first);
    if (count <= 4) stamp_few(stamps + at, count == 3 ? 2 : count, own, first);
    else stamp_run(target, stamps + at, count);
  }
  return true;
}

static __attribute__((noinline)) uint64_t stamp_lanes(PROBE_PARAMETERS) {
  struct access access = access_of(group, lanes, site, wave, pattern, GLOBAL);
  const struct target *target = &access.state->targets[site];
  uint64_t expanded[MAX_LANES];
  const uint64_t *addresses = addresses_of(&access, expanded);
  bool is_done;
  switch (access.site->size) {
#define CASE(size) case size: is_done = stamp_each(target, addresses, lanes, size); break
    CASE(1); CASE(2); CASE(4); CASE(8); CASE(12); CASE(16);
#undef CASE
    default: is_done = stamp_each(target, addresses, lanes, access.site->size);
  }
  return is_done ? 0 : read_global(group, lanes, site, wave, pattern);
}

static __attribute__((noinline)) uint64_t stamp_combs(PROBE_PARAMETERS) {
  const struct state *state = *watcher_state(group);
  const struct target *target = &state->targets[site];
  uint32_t size = state->sites[site].size;
  for (uint64_t left = lanes; left;) {
    struct span span = take_span(group, pattern, size, &left);
    if (!is_inside(target, span.address, span.size) || span.address & 3)
      return stamp_lanes(group, lanes, site, wave, pattern);
    struct comb comb = comb_of(pattern, size, 0);
    uint16_t *stamps = target->dword_stamps + (span.address - target->base) / 4;
    for (uint64_t at = 0, count = span.size / 4; at < count; at += 32) {
      __builtin_prefetch(stamps + at + count + PREFETCHED_BYTES / 4);
      stamp_some(target, stamps + at, take_teeth(&comb, count - at));
    }
  }
  return 0;
}

// Returns false, having done nothing, unless all lanes are in the target and a store's are apart.
INLINE bool touch_combs(PROBE_PARAMETERS, const struct target *target, bool writing) {
  struct access access = access_of(group, lanes, site, wave, pattern, GLOBAL);
  struct state *state = access.state;
  uint32_t size = access.site->size, count = 0;
  struct span spans[MAX_LANES];
  for (uint64_t left = lanes, reach = 0; left; count++) {
    struct span span = spans[count] = take_span(group, pattern, size, &left);
    if (!is_inside(target, span.address, span.size) || span.address & 3 ||
        (writing && (span.address < reach || span.has_overlaps)))
      return false;
    reach = span.address + span.size;
  }
  state->storing = writing;
  catch_up(state, wave);
  struct region *region = target->region;
  bool is_defined = !writing || is_region_defined(region);
  for (const struct span *span = spans; span < spans + count; span++) {
    uint64_t end = span->address + span->size;
    if (!is_defined && has_spans(pattern, size)) define_span(region, span->address, span->size);
    else if (!is_defined)
      for (uint64_t at = span->address; at < end; at += pattern->step)
        define_span(region, at, size);
    uint32_t lead = span->address % SHADOWED_LINE / 4;
    struct comb comb = comb_of(pattern, size, lead);
    struct touch touch = {NULL, span->address - 4 * lead, span->lanes, 0, ALL_BYTES};
    touch.line = &region->shadow->lines[(touch.address - target->base) / SHADOWED_LINE];
    for (; touch.address < end; touch.address += SHADOWED_LINE, touch.line++, lead = 0) {
      touch.dwords = take_teeth(&comb, (end - touch.address) / 4) >> lead << lead;
      if (touch.dwords) check_touch(&access, &touch);
    }
  }
  return true;
}

// The same for the commonest comb: one span of whole dwords.
INLINE bool touch_span(PROBE_PARAMETERS, const struct target *target, bool writing) {
  struct access access = access_of(group, lanes, site, wave, pattern, GLOBAL);
  if (!lanes || !has_spans(pattern, access.site->size)) return false;
  struct span span = take_span(group, pattern, access.site->size, &lanes);
  if (lanes || !is_inside(target, span.address, span.size) || (span.address | span.size) & 3 ||
      (writing && span.has_overlaps))
    return false;
  access.state->storing = writing;
  catch_up(access.state, wave);
  if (writing && !is_region_defined(target->region))
    define_span(target->region, span.address, span.size);
  for (uint64_t address = span.address, end = address + span.size; address < end;) {
    struct touch touch = take_touch(target->region->shadow, target->base, &address, end);
    touch.lanes = span.lanes;
    check_touch(&access, &touch);
  }
  return true;
}

// Lanes that are all within a target are in global memory, even if their addresses are flat.
INLINE bool touch_evenly(PROBE_PARAMETERS, const struct target *target, bool writing) {
  const struct state *state = *watcher_state(group);
  return touch_span(group, lanes, site, wave, pattern, target, writing) ||
         (is_comb(pattern, state->sites[site].size) &&
          touch_combs(group, lanes, site, wave, pattern, target, writing));
}

// For a load that cannot leave stamps. The lanes of a gather mostly read what many have read
// before.
static __attribute__((noinline)) uint64_t read_cells(PROBE_PARAMETERS) {
  struct access access = access_of(group, lanes, site, wave, pattern, GLOBAL);
  const struct target *target = &access.state->targets[site];
  uint32_t size = access.site->size, dispatch = access.state->operation->summary.first_serial;
  if (touch_evenly(group, lanes, site, wave, pattern, target, false)) return 0;
  const struct line *lines = target->region->shadow->lines;
  uint64_t expanded[MAX_LANES];
  const uint64_t *addresses = addresses_of(&access, expanded);
  for (uint64_t left = lanes; left; left &= left - 1) {
    uint64_t address = addresses[__builtin_ctzll(left)];
    if (!is_inside(target, address, size)) break;
    uint64_t dwords = ((1ull << (address % 4 + size + 3) / 4) - 1) << address % SHADOWED_LINE / 4;
    const struct line *line = &lines[(address - target->base) / SHADOWED_LINE];
    lanes &= ~(left & -left & -(uint64_t)is_widely_read(line, dwords, dispatch));
  }
  return lanes ? read_global(group, lanes, site, wave, pattern) : 0;
}

EXPORT uint64_t check_read_global(PROBE_PARAMETERS) {
  const struct state *state = enter(group);
  const struct target *target = quick_target(state, site);
  if (!target) return read_global(group, lanes, site, wave, pattern);
  if (!target->stamp) return read_cells(group, lanes, site, wave, pattern);
  uint32_t size = state->sites[site].size;
  if (!has_spans(pattern, size))
    return (is_comb(pattern, size) ? stamp_combs : stamp_lanes)(group, lanes, site, wave, pattern);
  for (uint64_t left = lanes; left;) {
    struct span span = take_span(group, pattern, size, &left);
    if (!is_inside(target, span.address, span.size) || (span.address | span.size) & 3)
      return stamp_lanes(group, lanes, site, wave, pattern);
    uint16_t *stamps = target->dword_stamps + (span.address - target->base) / 4;
    __builtin_prefetch(stamps + PREFETCHED_BYTES / 4);
    stamp_run(target, stamps, span.size / 4);
  }
  return 0;
}

EXPORT uint64_t check_read_flat(PROBE_PARAMETERS) {
  const struct target *target = quick_target(*watcher_state(group), site);
  if (target && touch_evenly(group, lanes, site, wave, pattern, target, false)) return 0;
  return read_flat(group, lanes, site, wave, pattern);
}

INLINE bool try_write(PROBE_PARAMETERS) {
  const struct state *state = *watcher_state(group);
  const struct target *target = quick_target(state, site);
  return target && !target->region->guard && !state->waves[wave].repeats &&
         touch_evenly(group, lanes, site, wave, pattern, target, true);
}

EXPORT uint64_t check_write_global(PROBE_PARAMETERS) {
  if (try_write(group, lanes, site, wave, pattern)) return 0;
  return write_global(group, lanes, site, wave, pattern);
}

EXPORT uint64_t check_write_flat(PROBE_PARAMETERS) {
  if (try_write(group, lanes, site, wave, pattern)) return 0;
  return write_flat(group, lanes, site, wave, pattern);
}
