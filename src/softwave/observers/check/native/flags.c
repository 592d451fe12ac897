// What orders the accesses of different workgroups: a release, a flag, and an acquire.
//
// Each flag carries vector clocks, as a lock does in FastTrack. Setting it adds what the workgroup
// has released and all that it knows; reading it joins that to the reader's knowledge. The rules are
// those of the caches, for which LLVM's AMDGPUUsage gives each generation's code sequences:
//   - A plain store needs a release to the device before the flag. For a load, or a write that goes
//     through the caches, it is enough that it has completed.
//   - Another wave's access must precede the flag by a barrier, and so must the flag another wave's.
//   - A load that a cache may answer needs an invalidation after the flag. One before it will do if
//     the workgroup has set a flag of its own in between and nobody has loaded the line too early,
//     for then no cache holds it. That is `__threadfence(); atomicInc(); if (last) read`.
//
// It can miss a line that was cached by a load of anything but released data. A fence of one wave
// counts for its workgroup, and flags that share an entry count as one.
#include "check.h"

#include <stddef.h>

enum { FLAG_BITS = 12, FLAGS = 1 << FLAG_BITS };
enum { REMEMBERED_SETTERS = 4096, REMEMBERED_LINES = 256 };
enum { CACHE_LINE_BYTES = 64 };  // the least of any GPU

static struct knowledge flag_knowledge[FLAGS];
static atomic_uint flag_versions[FLAGS];  // 0 until something is published there
static atomic_bool flag_is_locked[FLAGS];

// The last flags of each workgroup, with or without a release. They only choose a finding's words.
static struct setter {
  uint32_t serial;
  struct flag_use flags[REMEMBERED_FLAGS];
} __attribute__((aligned(64))) setters[REMEMBERED_SETTERS];

// Loads of released data that no acquire has preceded, with the writes that were known then.
static struct loaded_line {
  uint64_t line;
  uint32_t operation, serial, time, invalidations;
  struct clock known;
} loaded_lines[REMEMBERED_LINES];
static atomic_bool line_is_locked[REMEMBERED_LINES];

static uint32_t entry_of(uint64_t address) {
  return (address >> 3) * 0x9e3779b97f4a7c15ull >> (64 - FLAG_BITS);
}

static void join(struct knowledge *restrict into, const struct knowledge *restrict other) {
  for (int value = 0; value < PUBLISHED_VALUES; value++)
    for (int slot = 0; slot < CLOCK_SLOTS; slot++) {
      uint64_t *ours = &into->clocks[value].slots[slot], theirs = other->clocks[value].slots[slot];
      *ours = theirs > *ours ? theirs : *ours;
    }
  into->crosses_devices |= other->crosses_devices;
}

void forget_flags(void) {
  memset(loaded_lines, 0, sizeof loaded_lines);
  for (uint32_t entry = 0; entry < FLAGS; entry++)
    if (atomic_exchange(&flag_versions[entry], 0)) flag_knowledge[entry] = (struct knowledge){0};
}

// Keeps the last address of each of the last few sites.
static void remember(struct flag_use *uses, const struct access *access, uint64_t address) {
  uint32_t at = 0;
  while (at < REMEMBERED_FLAGS - 1 && uses[at].site != access->number) at++;
  for (; at; at--) uses[at] = uses[at - 1];
  const struct state *state = access->state;
  *uses = (struct flag_use){address, access->number, access->wave, state->now,
                            state->waves[access->wave].order.ordered};
}

static void note_setter(const struct access *access, uint64_t address) {
  const struct state *state = access->state;
  struct setter *setter = &setters[state->serial % REMEMBERED_SETTERS];
  if (setter->serial != state->serial) *setter = (struct setter){state->serial};
  remember(setter->flags, access, address);
}

void publish(const struct access *access, uint64_t address) {
  struct state *state = access->state;
  struct group_order *order = &state->order;
  uint32_t *own = order->own, ordered = state->waves[access->wave].order.ordered;
  note_setter(access, address);
  order->has_arrived = order->invalidations > 0;
  if (!own[DRAINED_AT] && !order->has_observed) return;
  own[SETTERS] |= 1u << access->wave;
  if (ordered > own[GATHERED_AT]) own[GATHERED_AT] = ordered;

  uint32_t entry = entry_of(address);
  struct knowledge *flag = &flag_knowledge[entry];
  while (atomic_exchange(&flag_is_locked[entry], true)) sched_yield();
  if (order->has_observed) join(flag, &order->observed);
  flag->crosses_devices |= order->has_released_to_system;
  for (int value = 0; own[DRAINED_AT] && value < PUBLISHED_VALUES; value++) {
    uint64_t *slot = &flag->clocks[value].slots[state->serial % CLOCK_SLOTS];
    uint64_t stamp = (uint64_t)state->serial << 32 | own[value];
    if (own[value] && stamp > *slot) *slot = stamp;
  }
  flag_versions[entry]++;
  flag_is_locked[entry] = false;
}

// It takes no lock, as whoever set the value that was read has finished publishing.
void learn(const struct access *access, uint64_t address) {
  struct group_order *order = &access->state->order;
  remember(order->flags_read, access, address);
  uint32_t entry = entry_of(address), version = flag_versions[entry];
  uint64_t joined = (uint64_t)entry << 32 | version;
  if (!version || (order->has_observed && joined == order->last_joined)) return;
  if (!order->has_observed) {
    size_t kept = offsetof(struct group_order, observed);
    memset((char *)order + kept, 0, sizeof *order - kept);
  }
  join(&order->observed, &flag_knowledge[entry]);
  order->last_joined = joined;
  order->has_observed = order->is_barrier_behind = true;
}

void invalidate(struct group_order *order) {
  order->invalidations++;
  if (order->has_observed) order->acquired = order->observed.clocks[DRAINED_AT];
}

void share_knowledge(struct group_order *order) {
  order->observers = 0;
  if (!order->has_observed || !order->is_barrier_behind) return;
  order->at_barrier = order->observed.clocks[DRAINED_AT];
  order->is_barrier_behind = false;
}

static bool is_covered(const struct clock *clock, const struct earlier *earlier) {
  return ((uint64_t)earlier->serial << 32 | earlier->epoch) <
         clock->slots[earlier->serial % CLOCK_SLOTS];
}

bool is_acquired(const struct access *access, uint32_t serial, uint32_t epoch) {
  const struct group_order *order = &access->state->order;
  return order->has_observed && serial != access->state->serial &&
         is_covered(&order->observed.clocks[DRAINED_AT], &(struct earlier){NULL, serial, epoch});
}

static bool precedes_flag(const struct knowledge *known, const struct earlier *earlier) {
  uint64_t waves = known->clocks[SETTERS].slots[earlier->serial % CLOCK_SLOTS];
  return waves >> earlier->wave & 1 || is_covered(&known->clocks[GATHERED_AT], earlier);
}

// A line stays in the cache until the next fence of the workgroup that has loaded it.
static bool may_be_cached(const struct state *state, const struct loaded_line *load) {
  if (load->serial == state->serial) return load->invalidations == state->order.invalidations;
  return load->operation == state->operation_number &&
         !is_covered(&state->order.observed.clocks[DRAINED_AT],
                     &(struct earlier){NULL, load->serial, load->time});
}

// Of a line that the workgroup loads with no invalidation since it learnt of the write.
static bool may_be_stale(const struct state *state, const struct earlier *earlier, uint64_t address) {
  const struct group_order *order = &state->order;
  if (!order->has_arrived) return true;
  uint64_t line = address / CACHE_LINE_BYTES;
  struct loaded_line *load = &loaded_lines[line % REMEMBERED_LINES];
  atomic_bool *is_locked = &line_is_locked[line % REMEMBERED_LINES];
  while (atomic_exchange(is_locked, true)) sched_yield();
  if (load->line != line || !may_be_cached(state, load))
    *load = (struct loaded_line){line, state->operation_number, state->serial, state->now,
                                 order->invalidations, order->observed.clocks[DRAINED_AT]};
  bool is_stale = !is_covered(&load->known, earlier);
  *is_locked = false;
  return is_stale;
}

static bool is_uncached(uint64_t address) {
  const struct region *region = nearest_region(address);
  return region && region->is_fine_grained;
}

static enum lack lack_of(const struct access *access, const struct earlier *earlier, uint32_t flags,
                         uint64_t address) {
  const struct group_order *order = &access->state->order;
  const struct knowledge *known = &order->observed;
  if (!order->has_observed || !is_covered(&known->clocks[DRAINED_AT], earlier))
    return LACKS_RELEASE;
  if (earlier->wrote && !(flags & (WRITES_THROUGH | UPDATES))) {
    if (!is_covered(&known->clocks[RELEASED_AT], earlier) && !is_uncached(address))
      return LACKS_RELEASE;
    bool is_remote = earlier->summary->device != access->state->operation->summary.device;
    if (is_remote && !known->crosses_devices) return LACKS_SYSTEM_RELEASE;
  }
  if (!precedes_flag(known, earlier)) return LACKS_BARRIER_BEFORE_FLAG;
  if (!(order->observers >> access->wave & 1) && !is_covered(&order->at_barrier, earlier))
    return LACKS_BARRIER_AFTER_FLAG;
  bool is_stale = access->site->flags & CACHED && !is_covered(&order->acquired, earlier) &&
                  may_be_stale(access->state, earlier, address) && !is_uncached(address);
  return is_stale ? LACKS_ACQUIRE : LACKS_NOTHING;
}

// All see the writes to one place in one order. So a plain access to a flag follows the writes that
// its workgroup has read there, with no fence: the last workgroup may reset the counter. A plain load
// after atomics is not excused, as it may find a partial sum.
static bool follows_flag(const struct access *access, uint32_t earlier_flags, uint64_t address) {
  const struct flag_use *reads = access->state->order.flags_read;
  uint32_t flags = access->site->flags;
  uint32_t setting = flags & WRITES ? SYNCHRONISES | MAY_SIGNAL : MAY_SIGNAL;
  if (flags & SYNCHRONISES || !(earlier_flags & setting)) return false;
  for (const struct flag_use *read = reads; read < reads + REMEMBERED_FLAGS; read++)
    if (read->address == address) return true;
  return false;
}

bool races_with(const struct access *access, struct earlier *earlier, uint64_t address) {
  const struct state *state = access->state;
  uint32_t flags = flags_of(earlier->summary->sites, earlier->site, earlier->wrote);
  uint32_t too_narrow = WITHIN_GROUP;
  if (follows_flag(access, flags, address)) return false;
  if (earlier->serial == state->serial) return conflicts(access->site->flags, flags, WITHIN_WAVE);
  if (earlier->summary->device != state->operation->summary.device) too_narrow |= WITHIN_DEVICE;
  if (!conflicts(access->site->flags, flags, too_narrow)) return false;
  return (earlier->lack = lack_of(access, earlier, flags, address)) != LACKS_NOTHING;
}

// Finds a flag that the earlier workgroup has set and this one has read, other than the racing place.
static bool find_flag(const struct state *state, const struct earlier *earlier, uint64_t address,
                      struct flag_use *set, struct flag_use *read) {
  const struct setter *setter = &setters[earlier->serial % REMEMBERED_SETTERS];
  for (int pair = 0; pair < REMEMBERED_FLAGS * REMEMBERED_FLAGS; pair++) {
    *set = setter->flags[pair / REMEMBERED_FLAGS];
    *read = state->order.flags_read[pair % REMEMBERED_FLAGS];
    if (set->address && set->address == read->address && set->address / 4 != address / 4)
      return setter->serial == earlier->serial;
  }
  return false;
}

void report_global_race(const struct access *access, uint32_t lane, uint64_t address,
                        const struct earlier *earlier) {
  const struct state *state = access->state;
  const struct summary *summary = earlier->summary;
  struct party party = party_of(state, access->number, access->wave, lane);
  struct party other = {summary->number, earlier->site, earlier->serial - summary->first_serial,
                        earlier->wave, NOBODY, NOBODY};
  struct flag_use set, read;
  party.lack = earlier->lack == LACKS_RELEASE ? LACKS_NOTHING : earlier->lack;
  if (earlier->lack && find_flag(state, earlier, address, &set, &read)) {
    other.flag_site = set.site;
    party.flag_site = read.site;
    // An access that its own wave made after the flag is simply unordered.
    if (!party.lack && set.wave != earlier->wave && earlier->epoch >= set.ordered)
      party.lack = LACKS_BARRIER_BEFORE_FLAG;
    else if (!party.lack && earlier->epoch <= set.time)
      party.lack = LACKS_RELEASE;
  }
  report(GLOBAL_RACE, party, state->operation->summary.program, other, summary->program, address);
}
