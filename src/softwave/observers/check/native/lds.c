// Finds races in LDS by happens-before detection with scalar epochs, one lane at a time.
//
// A workgroup runs on one thread and has one logical clock, which ticks at each barrier and fence.
// Each wave knows the time before which the group's accesses happen before its own: a barrier raises
// that for all waves, and reading a flag raises it for the reader (ordering.c). So an access races
// with an earlier one if that came from another wave, at or after this time, and one of them writes.
//
// Each dword has two 32-bit shadow words, for its last write and for one read. From the top, a word
// holds the epoch (8 bits), wave (5), site (14) and the bytes touched (4).
//
// It can miss a race with an access whose word has been replaced, as by a narrow access to other
// bytes of the dword, and one across the moment when the 255 epochs run out and the words are
// cleared. A fence counts for the whole group, and any flag for every other, which also hides races.
#include "lds.h"

#include <stdlib.h>

static uint32_t lds_dwords(const struct state *state) {
  return divide_up(state->operation->lds_bytes, 4);
}

// The two arrays share one block, and each starts on a cache line.
static void grow_shadow(struct state *state, uint32_t dwords) {
  uint32_t capacity = divide_up(dwords + 1, 64) * 64;
  free(state->lds_writes);
  if (!(state->lds_writes = aligned_alloc(64, capacity * 2 * sizeof(uint32_t)))) abort();
  state->lds_reads = state->lds_writes + capacity;
  state->lds_capacity = capacity;
}

void reset_lds(struct state *state) {
  uint32_t dwords = lds_dwords(state);
  if (dwords >= state->lds_capacity) grow_shadow(state, dwords);
  state->lds_version++;
  state->lds_written_at = 0;
  memset(state->lds_writes, 0, 4 * dwords);
  memset(state->lds_reads, 0, 4 * dwords);
}

// When the epochs have run out.
void forget_lds_accesses(struct state *state) {
  uint32_t dwords = lds_dwords(state);
  memset(state->lds_writes, 0, 4 * dwords);
  memset(state->lds_reads, 0, 4 * dwords);
  state->lds_base = state->now - 1;
}

static uint32_t in_lds(uint32_t flags) {
  return flags & PLAIN_IN_LDS ? flags & ~SYNCHRONISES : flags;
}

static bool races(const struct access *access, uint32_t record, uint32_t own, uint32_t horizon) {
  return is_concurrent_in_lds(record, own, horizon) && record & own & ALL_BYTES &&
         conflicts(in_lds(access->site->flags),
                   in_lds(flags_of(access->state->sites, site_in(record), false)), WITHIN_WAVE);
}

static void report_race(const struct access *access, uint32_t lane, uint32_t address,
                        uint32_t record) {
  const struct state *state = access->state;
  uint32_t program = state->operation->summary.program;
  report(LDS_RACE, party_of(state, access->number, access->wave, lane), program,
         party_of(state, site_in(record), wave_in(record), NOBODY), program, address);
}

// Narrow accesses of one instruction add up.
static uint32_t merged(uint32_t record, uint32_t own) {
  return (record ^ own) >> SITE_SHIFT ? own : own | (record & ALL_BYTES);
}

static void write_dword(const struct access *access, uint32_t lane, uint32_t address,
                        uint32_t dword, uint32_t own, uint32_t horizon) {
  struct state *state = access->state;
  uint32_t size = access->site->size, flags = access->site->flags;
  uint32_t written = state->lds_writes[dword], read = state->lds_reads[dword];
  uint32_t first = 4 * dword > address ? 4 * dword - address : 0;
  if (races(access, written, own, horizon)) {
    uint32_t end = smaller(4 * dword + 4 - address, size);
    if (flags & UPDATES || !holds_value(access, lane, state->group->lds + address, first, end))
      report_race(access, lane, address + first, written);
  } else if (races(access, read, own, horizon)) {
    report_race(access, lane, address + first, read);
  }

  // A store that prepares for atomics must be remembered for the other waves' atomics to see.
  if (flags & UPDATES && written >= horizon && !is_concurrent_in_lds(read, own, horizon) &&
      !(in_lds(flags_of(state->sites, site_in(written), true)) & SYNCHRONISES))
    state->lds_reads[dword] = written;

  bool keeps_first = flags & UPDATES && is_concurrent_in_lds(written, own, horizon);
  state->lds_writes[dword] = keeps_first ? written : merged(written, own);
}

void check_lds_lane(const struct access *access, uint32_t lane, uint32_t address) {
  struct state *state = access->state;
  const struct site *site = access->site;
  uint32_t record = lds_record_of(access), horizon = lds_horizon(access);
  uint32_t end = address + site->size;
  for (uint32_t dword = address / 4; 4 * dword < end; dword++) {
    uint32_t bytes = bytes_in(dword, address, end), own = record | bytes;
    if (site->flags & WRITES) {
      write_dword(access, lane, address, dword, own, horizon);
      continue;
    }
    if (races(access, state->lds_writes[dword], own, horizon))
      report_race(access, lane, address, state->lds_writes[dword]);
    uint32_t *read = &state->lds_reads[dword];
    if (!is_concurrent_in_lds(*read, own, horizon)) *read = merged(*read, own);
  }
}
