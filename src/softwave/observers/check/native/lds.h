// The shadow of LDS. Its common cases are inline, so that they are compiled for each length.
#pragma once

#include "bounds.h"

void reset_lds(struct state *);
void forget_lds_accesses(struct state *);
void check_lds_lane(const struct access *, uint32_t lane, uint32_t address);

// Advances the workgroup's time.
INLINE void tick(struct state *state) {
  state->lds_version++;
  if (++state->now - state->lds_base > LAST_LDS_EPOCH) forget_lds_accesses(state);
}

INLINE uint32_t lds_record_of(const struct access *access) {
  return (access->state->now - access->state->lds_base) << EPOCH_SHIFT | record_of(access);
}

// Records below this one happen before the wave's access.
INLINE uint32_t lds_horizon(const struct access *access) {
  uint32_t ordered = access->state->waves[access->wave].order.ordered, base = access->state->lds_base;
  return (ordered > base ? ordered - base : 1) << EPOCH_SHIFT;
}

INLINE bool is_concurrent_in_lds(uint32_t record, uint32_t own, uint32_t horizon) {
  return (record >= horizon) & (((record ^ own) & WAVE_FIELD) != 0);
}

INLINE bool read_lds_dwords(const uint32_t *restrict writes, uint32_t *restrict reads,
                            uint32_t count, uint32_t own, uint32_t horizon) {
  uint32_t trouble = 0, zero = hidden_zero();
  for (uint32_t at = 0; at < count; at++) {
    trouble |= is_concurrent_in_lds(writes[at], own, horizon);
    // Waves take turns, so of two readers only the first can race with a later write.
    reads[at] = is_concurrent_in_lds(reads[at], own, horizon) ? reads[at] | zero : own;
  }
  return !trouble;
}

INLINE bool write_lds_dwords(uint32_t *restrict writes, const uint32_t *restrict reads,
                             uint32_t count, uint32_t own, uint32_t horizon) {
  uint32_t trouble = 0;
  for (uint32_t at = 0; at < count; at++)
    trouble |= is_concurrent_in_lds(writes[at], own, horizon) |
               is_concurrent_in_lds(reads[at], own, horizon);
  if (trouble) return false;
  for (uint32_t at = 0; at < count; at++) writes[at] = own;
  return true;
}

// False leaves the span to be checked lane by lane.
INLINE bool check_lds_span(const struct access *access, struct span span, bool writing) {
  if (!is_within_lds(access, span.address, 4 * span.dwords)) return false;
  if (writing) define_lds_span(&access->state->values, span.address, 4 * span.dwords);
  else if (!is_lds_span_defined(&access->state->values, span.address, 4 * span.dwords)) return false;
  uint32_t own = lds_record_of(access) | ALL_BYTES, horizon = lds_horizon(access);
  uint32_t *writes = access->state->lds_writes + span.address / 4;
  uint32_t *reads = access->state->lds_reads + span.address / 4;
#define DWORDS(count) \
  (writing ? write_lds_dwords(writes, reads, count, own, horizon) \
           : read_lds_dwords(writes, reads, count, own, horizon))
  switch (span.dwords) {
    case 4: return DWORDS(4);
    case 16: return DWORDS(16);
    case 32: return DWORDS(32);
    default: return DWORDS(span.dwords);
  }
#undef DWORDS
}
