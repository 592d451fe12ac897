// Follows each wave's memory operations until it has waited for them, in the kernels where
// wait_counts.py is in doubt. Here every operation finishes as late as its wait counter allows.
//
// The operations of a queue get consecutive tickets, and a wait retires all but the youngest few.
// A scoreboard has the ticket of the last load into each half of a register. A list has the
// accesses that another access may overtake: any other wave's, if a barrier comes before the wait,
// and for a load into LDS the wave's own. A wave's phase is the number of barriers that it has met.
// The waves of a workgroup are at most one phase apart.
#include "check.h"

#include <stdlib.h>

enum { QUEUES = 8, HALVES = 2 * 643 };  // see wait_probes.py and footprints.py
enum { LOAD_QUEUE = 0 };

struct ticket {
  uint64_t number;
  uint32_t queue, site;
  uint64_t lanes;
};

struct pending_access {
  struct pending_access *next;
  struct ticket ticket;
  uint32_t issued_in, pending_in;  // phases; the second is the last that it has lasted into
  bool in_lds;
  struct extent extent;
  uint64_t addresses[MAX_LANES];
};

struct wave_in_flight {
  uint64_t issued[QUEUES], retired[QUEUES];  // these never start again, so no ticket goes stale
  uint32_t phase;
  struct extent exposed[2][2];  // around all that lasts into a phase: by its parity, and if in LDS
  struct pending_access *accesses;
  struct ticket scoreboard[HALVES];
};

struct in_flight {
  struct pending_access *unused;
  struct wave_in_flight waves[MAX_WAVES];
};

static const struct extent NOWHERE = {UINT64_MAX, 0};

INLINE struct wave_in_flight *wave_of(struct state *state, uint32_t wave) {
  return &state->in_flight->waves[wave];
}

INLINE bool is_pending(const struct wave_in_flight *own, const struct ticket *ticket) {
  return ticket->number > own->retired[ticket->queue];
}

INLINE bool overlap(struct extent a, struct extent b) { return a.start < b.end && b.start < a.end; }

INLINE void widen(struct extent *extent, struct extent by) {
  extent->start = smaller(extent->start, by.start);
  if (by.end > extent->end) extent->end = by.end;
}

// Drops the accesses that have finished, unless a wave in the last phase may yet overtake them.
static void prune(struct in_flight *in_flight, struct wave_in_flight *own) {
  for (struct pending_access **link = &own->accesses, *each; (each = *link);) {
    bool is_exposed = each->pending_in > each->issued_in && each->pending_in + 1 >= own->phase;
    if (is_exposed || is_pending(own, &each->ticket)) {
      link = &each->next;
    } else {
      *link = each->next;
      each->next = in_flight->unused;
      in_flight->unused = each;
    }
  }
}

static void report_pair(const struct access *access, uint32_t lane, const struct ticket *earlier,
                        uint32_t other_wave, uint64_t address) {
  const struct state *state = access->state;
  uint32_t program = state->operation->summary.program;
  report(REACHED, party_of(state, access->number, access->wave, lane), program,
         party_of(state, earlier->site, other_wave, NOBODY), program, address);
}

EXPORT uint64_t check_start_counting(PROBE_PARAMETERS) {
  struct state *state = enter(group);
  if (!state->in_flight && !(state->in_flight = calloc(1, sizeof *state->in_flight))) abort();
  struct wave_in_flight *own = wave_of(state, wave);
  memcpy(own->retired, own->issued, sizeof own->retired);
  own->phase = UINT32_MAX;
  prune(state->in_flight, own);
  own->phase = 0;
  return 0;
}

INLINE void retire(struct wave_in_flight *own, uint32_t queue, uint32_t most_left) {
  if (own->issued[queue] - own->retired[queue] > most_left)
    own->retired[queue] = own->issued[queue] - most_left;
}

// The site holds the queue, and above that the most entries that it can hold.
EXPORT uint64_t check_issue(PROBE_PARAMETERS) {
  struct wave_in_flight *own = wave_of(enter(group), wave);
  own->issued[site % QUEUES]++;
  retire(own, site % QUEUES, site / QUEUES);
  return 0;
}

// The site holds the queue, and above that the most entries that are left in it.
EXPORT uint64_t check_wait(PROBE_PARAMETERS) {
  retire(wave_of(enter(group), wave), site % QUEUES, site / QUEUES);
  return 0;
}

// The operation just issued will write the site's range of halves. Its size is the queue.
EXPORT uint64_t check_results(PROBE_PARAMETERS) {
  struct state *state = enter(group);
  struct wave_in_flight *own = wave_of(state, wave);
  const struct site *range = &state->sites[site];
  struct ticket ticket = {own->issued[range->size], range->size, site, lanes};
  for (uint32_t half = range->low; lanes && half < range->high; half++)
    own->scoreboard[half] = ticket;
  return 0;
}

// An instruction needs the site's range of halves. Its size is a queue that it follows anyway.
EXPORT uint64_t check_arrived(PROBE_PARAMETERS) {
  struct access access = access_of(group, lanes, site, wave, NULL, GLOBAL);
  struct wave_in_flight *own = wave_of(access.state, wave);
  for (uint32_t half = access.site->low; half < access.site->high; half++) {
    struct ticket early = own->scoreboard[half];
    if (!is_pending(own, &early) || !(early.lanes & lanes) || early.queue == access.site->size)
      continue;
    report_pair(&access, __builtin_ctzll(early.lanes & lanes), &early, wave, half);
    const struct site *results = &access.state->sites[early.site];
    for (uint32_t each = results->low; each < results->high; each++)  // one finding for each load
      if (own->scoreboard[each].site == early.site) own->scoreboard[each].number = 0;
  }
  return 0;
}

// May cover more than these lanes touch.
static struct extent extent_of(const struct access *access, uint64_t lanes) {
  const struct pattern *pattern = access->pattern;
  struct extent extent = NOWHERE;
  if (pattern && pattern->runs == 1) {
    uint64_t start = address_of(access, 0) - pattern->offsets[0] + pattern->least;
    uint64_t end = start + (pattern->most - pattern->least) + access->site->size;
    if (start < end && (access->space != LDS || end <= UINT32_MAX))  // or idle lanes wrap round
      return (struct extent){start, end};
  }
  for (; lanes; lanes &= lanes - 1) {
    uint64_t address = address_of(access, __builtin_ctzll(lanes));
    widen(&extent, (struct extent){address, address + access->site->size});
  }
  return extent;
}

// The operation just issued makes this access. The site's `low` is its queue.
static void add_pending(struct access access, uint64_t lanes) {
  struct in_flight *in_flight = access.state->in_flight;
  struct wave_in_flight *own = &in_flight->waves[access.wave];
  if (!in_flight->unused) prune(in_flight, own);
  struct pending_access *added = in_flight->unused;
  if (added)
    in_flight->unused = added->next;
  else if (!(added = malloc(sizeof *added)))
    abort();
  uint32_t queue = access.site->low;
  added->ticket = (struct ticket){own->issued[queue], queue, access.number, lanes};
  added->issued_in = added->pending_in = own->phase;
  added->in_lds = access.space == LDS;
  added->extent = extent_of(&access, lanes);
  for (uint32_t lane = 0, size = access.state->group->wave_size; lane < size; lane++)
    added->addresses[lane] = address_of(&access, lane);
  added->next = own->accesses;
  own->accesses = added;
}

// The site has a bit for each queue that is in doubt here.
EXPORT uint64_t check_pending_at_barrier(PROBE_PARAMETERS) {
  struct state *state = enter(group);
  struct wave_in_flight *own = wave_of(state, wave);
  struct extent *exposed = own->exposed[++own->phase % 2];
  exposed[0] = exposed[1] = NOWHERE;
  prune(state->in_flight, own);
  for (struct pending_access *each = own->accesses; each; each = each->next) {
    if (!is_pending(own, &each->ticket) || !(site >> each->ticket.queue & 1)) continue;
    each->pending_in = own->phase;
    widen(&exposed[each->in_lds], each->extent);
  }
  return 0;
}

static void compare(const struct access *access, uint64_t lanes,
                    const struct pending_access *earlier, uint32_t other_wave) {
  const struct site *other = &access->state->sites[earlier->ticket.site];
  if (!((access->site->flags | other->flags) & WRITES)) return;
  if (access->site->flags & other->flags & UPDATES) return;
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    uint64_t start = address_of(access, lane);
    struct extent bytes = {start, start + access->site->size};
    if (!overlap(bytes, earlier->extent)) continue;
    if (earlier->in_lds && start >= access->state->operation->lds_bytes) continue;  // is dropped
    for (uint64_t left = earlier->ticket.lanes; left; left &= left - 1) {
      uint64_t address = earlier->addresses[__builtin_ctzll(left)];
      if (!overlap(bytes, (struct extent){address, address + other->size})) continue;
      report_pair(access, lane, &earlier->ticket, other_wave,
                  address > bytes.start ? address : bytes.start);
      return;
    }
  }
}

// The site's `low` is its queue, which keeps it behind the wave's own accesses there.
static void find_overtaken(struct access access, uint64_t lanes) {
  const struct wave_in_flight *own = wave_of(access.state, access.wave);
  bool in_lds = access.space == LDS;
  if (!own->phase && !in_lds) return;
  struct extent extent = extent_of(&access, lanes);
  if (in_lds && access.site->low != LOAD_QUEUE)
    for (const struct pending_access *each = own->accesses; each; each = each->next)
      if (each->in_lds && each->ticket.queue == LOAD_QUEUE && is_pending(own, &each->ticket) &&
          overlap(extent, each->extent))
        compare(&access, lanes, each, access.wave);
  for (uint32_t wave = 0; own->phase && wave < access.state->wave_count; wave++) {
    const struct wave_in_flight *other = wave_of(access.state, wave);
    if (other == own || other->phase < own->phase) continue;  // which then has ended
    if (!overlap(extent, other->exposed[own->phase % 2][in_lds])) continue;
    for (const struct pending_access *each = other->accesses; each; each = each->next)
      if (each->in_lds == in_lds && each->issued_in < own->phase &&
          own->phase <= each->pending_in && overlap(extent, each->extent))
        compare(&access, lanes, each, wave);
  }
}

#define PROBES(name, space)                                                     \
  EXPORT uint64_t check_pending_##name(PROBE_PARAMETERS) {                      \
    add_pending(access_of(group, lanes, site, wave, pattern, space), lanes);    \
    return 0;                                                                   \
  }                                                                             \
  EXPORT uint64_t check_overtaking_##name(PROBE_PARAMETERS) {                   \
    find_overtaken(access_of(group, lanes, site, wave, pattern, space), lanes); \
    return 0;                                                                   \
  }

PROBES(global, GLOBAL)
PROBES(lds, LDS)
