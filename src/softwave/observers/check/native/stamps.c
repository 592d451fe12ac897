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
// provenance.py finds the arguments from which a kernel's stores get their addresses. A large
// dispatch is expected to write from each of those up to the next argument that it loads from, with
// a margin on both sides, so that the arrays of a pool allocator are told apart. A small one may
// write their whole allocations. Should a store stray from there into memory that its own dispatch
// has stamped, the loads before it go unchecked. So may those of more than 16,384 stamps ago.
#include "stamps.h"

#include <stdlib.h>

enum { MARGIN_BYTES = 4096, LARGE_DISPATCH = 64 };  // the second in workgroups

atomic_uint targets_version = 1;

void forget_targets(void) {
  while (!++targets_version) {}
}

static uint64_t pointer_at(const struct state *state, const struct site *site) {
  uint64_t pointer = state->group->image;
  if (site->size) memcpy(&pointer, state->group->launch + site->low, 8);
  return pointer;
}

static struct extent written_from(const struct state *state, const struct site *access,
                                  uint64_t pointer) {
  uint64_t next = UINT64_MAX - MARGIN_BYTES;
  for (uint32_t site = access->low; site < access->high; site++) {
    uint64_t other = pointer_at(state, &state->sites[site]);
    if (other > pointer && other < next) next = other;
  }
  return (struct extent){pointer - MARGIN_BYTES, next + MARGIN_BYTES};
}

// Looks up the pointers that an access's site lists, which are the same for all of a kernel's.
static void find_written(struct state *state, const struct site *access) {
  struct written *written = &state->written;
  written->is_known = true;
  written->count = 0;
  for (const struct site *site = state->sites + access->low; site < state->sites + access->high;
       site++) {
    if (!(site->flags & WRITES)) continue;
    // A pointer may lie somewhat outside its array, but a much lesser number is an offset.
    uint64_t pointer = pointer_at(state, site);
    const struct region *region = nearest_region(pointer);
    if (!region || !region->shadow || pointer < region->start / 2) continue;
    struct written_part part = {region, region->shadow, {0, UINT64_MAX}};
    if (site->size && holds(region, pointer, 1) &&
        state->operation->summary.serials >= LARGE_DISPATCH)
      part.extent = written_from(state, access, pointer);
    if (written->count < MOST_WRITTEN) written->parts[written->count] = part;
    written->count++;
  }
}

INLINE struct extent common_part(struct extent a, struct extent b) {
  return (struct extent){a.start > b.start ? a.start : b.start, smaller(a.end, b.end)};
}

enum use use_of(struct state *state, const struct site *site, const struct region *region,
                struct extent bytes, struct extent *around) {
  const struct written *written = &state->written;
  if (!written->is_known) find_written(state, site);
  if (written->count > MOST_WRITTEN) return UNKNOWN_USE;
  struct extent gap = *around;
  enum use use = ONLY_READ;
  for (uint32_t index = 0; index < written->count; index++) {
    struct written_part part = written->parts[index];
    if (part.shadow != region->shadow) continue;
    if (part.region != region) return UNKNOWN_USE;  // another mapping of the same memory
    if (bytes.start >= part.extent.start && bytes.end <= part.extent.end) {
      *around = common_part(*around, part.extent);
      return WRITTEN;
    }
    struct extent below = {0, part.extent.start}, above = {part.extent.end, UINT64_MAX};
    if (bytes.end <= below.end) gap = common_part(gap, below);
    else if (bytes.start >= above.start) gap = common_part(gap, above);
    else use = UNKNOWN_USE;
  }
  *around = use == ONLY_READ ? gap : common_part(*around, bytes);
  return use;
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
  return !has_unordered_writer(shadow, operation) &&
         shadow->unforeseen_writer != own->first_serial && !unordered_before(reader, operation);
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

uint16_t note_writer(struct shadow *shadow, const struct operation *operation, enum use use) {
  uint32_t serial = operation->summary.first_serial;
  lock(&shadow->is_locked);
  uint16_t stamp = search_chain(shadow, operation);
  if (shadow->last_writer != serial) {
    if (unordered_before(shadow->last_writer, operation) &&
        shadow->last_writer > shadow->stray_writer)
      shadow->stray_writer = shadow->last_writer;
    shadow->last_writer = serial;
    if (stamp) forget_targets();  // a reader may still be running, and must now look at the cells
  }
  if (use != WRITTEN && shadow->unforeseen_writer != serial) {
    shadow->unforeseen_writer = serial;
    if (shadow->stamp_count && serial_in(shadow->readers[shadow->stamp_count]) == serial)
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
