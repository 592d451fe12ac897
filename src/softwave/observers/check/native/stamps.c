// Remembers the loads from memory that their dispatch only reads, and whose writers all happen
// before it. Such a load can race only with a later operation, so its workgroup, wave and time do
// not matter, and it needs no lock.
//
// A stamp is a number that stands for one dispatch and site in one shadow. Each dword has one, and
// so has each byte once a load takes less than whole dwords. A load raises those that are older
// than its dispatch. The dispatches that leave stamps in a shadow form a chain, in which each
// happens before the next, so a writer races with all stamps from some number on. A reader that
// cannot join the chain, or that an unordered writer has come upon, uses cells.
//
// provenance.py finds the arguments from which a kernel's stores get their addresses. Should a
// store stray from there into memory that its own dispatch has stamped, the loads before it go
// unchecked. So may those of more than 16,384 stamps ago.
#include "stamps.h"

#include <stdlib.h>

atomic_uint targets_version = 1;

void forget_targets(void) {
  while (!++targets_version) {}
}

// Looks up the pointers that a load's site lists, which are the same for all of a kernel's.
static void find_written(struct state *state, const struct site *load) {
  struct written *written = &state->written;
  written->is_known = true;
  written->count = 0;
  for (uint32_t site = load->low; site < load->high; site++) {
    uint64_t pointer = state->group->image;
    if (state->sites[site].size) memcpy(&pointer, state->group->launch + state->sites[site].low, 8);
    // A pointer may lie somewhat outside its array, but a much lesser number is an offset.
    const struct region *region = nearest_region(pointer);
    if (!region || !region->shadow || pointer < region->start / 2) continue;
    if (written->count < MOST_WRITTEN) written->shadows[written->count] = region->shadow;
    written->count++;
  }
}

static bool may_write(struct state *state, const struct site *load, const struct shadow *shadow) {
  const struct written *written = &state->written;
  if (!written->is_known) find_written(state, load);
  if (written->count > MOST_WRITTEN) return true;
  for (uint32_t index = 0; index < written->count; index++)
    if (written->shadows[index] == shadow) return true;
  return false;
}

static void lower_stamps(uint16_t *stamps, uint64_t count, uint16_t by) {
  for (uint64_t at = 0; stamps && at < count; at++)
    if (stamps[at]) stamps[at] = stamps[at] > by ? stamps[at] - by : 0;
}

// No writer is running, or the dispatch could not leave stamps.
static void drop_older_stamps(struct shadow *shadow) {
  uint32_t dropped = shadow->stamp_count - KEPT_STAMPS;
  lower_stamps(shadow->dword_stamps, shadow->line_count * (SHADOWED_LINE / 4), dropped);
  lower_stamps(shadow->byte_stamps, shadow->line_count * SHADOWED_LINE, dropped);
  memmove(shadow->readers + 1, shadow->readers + 1 + dropped,
          KEPT_STAMPS * sizeof *shadow->readers);
  shadow->stamp_count = KEPT_STAMPS;
}

bool has_unordered_writer(const struct shadow *shadow, const struct operation *operation) {
  return shadow->stray_writer >= operation->horizon ||
         unordered_before(shadow->last_writer, operation);
}

static bool may_join_chain(const struct shadow *shadow, const struct operation *operation) {
  const struct summary *own = &operation->summary;
  uint32_t reader = shadow->stamp_count ? serial_in(shadow->readers[shadow->stamp_count]) : 0;
  return !has_unordered_writer(shadow, operation) && shadow->last_writer != own->first_serial &&
         !unordered_before(reader, operation);
}

// With the lock. Returns 0 if there is none to be had.
static uint16_t stamp_for(struct shadow *shadow, uint64_t record) {
  uint32_t last = shadow->stamp_count;
  if (!last || serial_in(shadow->readers[last]) != serial_in(record)) {
    if (last > LAST_STAMP - STAMPS_PER_DISPATCH) drop_older_stamps(shadow);
    shadow->first_stamp = shadow->stamp_count + 1;
  }
  for (uint32_t stamp = shadow->first_stamp; stamp <= shadow->stamp_count; stamp++)
    if (shadow->readers[stamp] == record) return stamp;
  if (shadow->stamp_count == LAST_STAMP) return 0;
  if (shadow->stamp_count + 1 >= shadow->stamp_capacity) {
    shadow->stamp_capacity = 2 * shadow->stamp_capacity + 8;
    shadow->readers = realloc(shadow->readers, shadow->stamp_capacity * sizeof *shadow->readers);
    if (!shadow->readers) abort();
  }
  shadow->readers[++shadow->stamp_count] = record;
  return shadow->stamp_count;
}

static void make_stamps(uint16_t **stamps, uint64_t count) {
  if (!*stamps && !(*stamps = map_shadow(count * sizeof **stamps))) abort();
}

void claim_stamp(struct state *state, uint32_t site, struct target *target) {
  struct shadow *shadow = target->region->shadow;
  const struct operation *operation = state->operation;
  if (may_write(state, &state->sites[site], shadow)) return;
  lock(&shadow->is_locked);
  if (may_join_chain(shadow, operation)) {
    make_stamps(&shadow->dword_stamps, shadow->line_count * (SHADOWED_LINE / 4));
    target->stamp = stamp_for(shadow, first_record(operation->summary.first_serial) |
                                          smaller(site, UNKNOWN_SITE));
    target->first_stamp = shadow->first_stamp;
    target->dword_stamps = shadow->dword_stamps;
  }
  unlock(&shadow->is_locked);
}

uint16_t *byte_stamps_of(struct shadow *shadow) {
  lock(&shadow->is_locked);
  make_stamps(&shadow->byte_stamps, shadow->line_count * SHADOWED_LINE);
  unlock(&shadow->is_locked);
  return shadow->byte_stamps;
}

static uint16_t search_chain(const struct shadow *shadow, const struct operation *operation) {
  uint32_t low = 1, high = shadow->stamp_count;
  if (!high || !unordered_before(serial_in(shadow->readers[high]), operation)) return 0;
  while (low < high) {
    uint32_t middle = (low + high) / 2;
    if (unordered_before(serial_in(shadow->readers[middle]), operation)) high = middle;
    else low = middle + 1;
  }
  return low;
}

uint16_t first_unordered_stamp(struct shadow *shadow, const struct operation *operation) {
  lock(&shadow->is_locked);
  uint16_t stamp = search_chain(shadow, operation);
  unlock(&shadow->is_locked);
  return stamp;
}

uint16_t note_writer(struct shadow *shadow, const struct operation *operation) {
  uint32_t serial = operation->summary.first_serial;
  lock(&shadow->is_locked);
  uint16_t stamp = search_chain(shadow, operation);
  if (shadow->last_writer != serial) {
    if (unordered_before(shadow->last_writer, operation) &&
        shadow->last_writer > shadow->stray_writer)
      shadow->stray_writer = shadow->last_writer;
    shadow->last_writer = serial;
    // A reader may still be running, and must now look at the cells.
    if (stamp || (shadow->stamp_count && serial_in(shadow->readers[shadow->stamp_count]) == serial))
      forget_targets();
  }
  unlock(&shadow->is_locked);
  return stamp;
}

bool has_stamp(const struct shadow *shadow, uint64_t offset, uint64_t size, uint16_t least) {
  bool found = false;
  for (uint64_t at = offset / 4; at < (offset + size + 3) / 4; at++)
    found |= shadow->dword_stamps[at] >= least;
  for (uint64_t at = offset; shadow->byte_stamps && at < offset + size; at++)
    found |= shadow->byte_stamps[at] >= least;
  return found;
}

uint64_t stamped_reader(struct shadow *shadow, uint64_t offset, uint16_t least) {
  uint16_t stamp = stamp_at(shadow, offset);
  if (stamp < least) return 0;
  lock(&shadow->is_locked);
  uint64_t record = stamp <= shadow->stamp_count ? shadow->readers[stamp] : 0;
  unlock(&shadow->is_locked);
  return record;
}
