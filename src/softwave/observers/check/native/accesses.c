// The probes of loads, stores and atomics. They share a wave's lanes out among the address spaces.
#include "lds.h"

// Which of two lanes wins is not defined, so they must agree.
void compare_lanes(const struct access *access, uint64_t lanes) {
  struct state *state = access->state;
  uint8_t last_lane[256] = {0};  // a hash table by address
  for (; lanes; lanes &= lanes - 1) {
    uint64_t lane = __builtin_ctzll(lanes), address = address_of(access, lane);
    uint8_t slot = address * 0x9e3779b97f4a7c15ull >> 56;
    while (last_lane[slot] && address_of(access, last_lane[slot] - 1) != address) slot++;
    uint32_t other = last_lane[slot], differs = 0, program = state->operation->summary.program;
    last_lane[slot] = lane + 1;
    if (!other--) continue;
    state->trace.is_spoilt = true;
    for (uint32_t at = 0; at < dwords_of(access->site); at++)
      differs |= state->group->data[at][lane] ^ state->group->data[at][other];
    if (!lanes_conflict(access->site->flags, differs)) continue;
    enum space space = resolve(access->space, &address);
    report(space == LDS ? LDS_LANES_RACE : GLOBAL_LANES_RACE,
           party_of(state, access->number, access->wave, lane), program,
           party_of(state, access->number, access->wave, other), program, address);
  }
}

// Returns the lanes that are within bounds.
static uint64_t check_private(const struct access *access, uint64_t lanes) {
  for (uint64_t left = lanes, these; left; left &= ~these) {
    these = is_uniform(access) ? left : left & -left;
    uint32_t lane = __builtin_ctzll(left), address = address_of(access, lane);
    if (is_within_private(access, address, access->site->size)) continue;
    report_lane(access, OUTSIDE_PRIVATE, lane, address);
    lanes &= ~these;
  }
  return lanes;
}

INLINE void share_out(const struct access *access, uint64_t lanes, uint64_t *in_lds,
                      uint64_t *in_private) {
  if (access->space != FLAT) {
    *in_lds = access->space == LDS ? lanes : 0;
    *in_private = access->space == SCRATCH ? lanes : 0;
    return;
  }
  uint64_t expanded[MAX_LANES];
  const uint64_t *addresses = addresses_of(access, expanded);
  *in_lds = *in_private = 0;
  for (uint32_t lane = 0; lane < access->state->group->wave_size; lane++) {
    *in_lds |= (uint64_t)(addresses[lane] >> 32 == SHARED_APERTURE) << lane;
    *in_private |= (uint64_t)(addresses[lane] >> 32 == PRIVATE_APERTURE) << lane;
  }
  *in_lds &= lanes;
  *in_private &= lanes;
}

INLINE uint64_t check_access(PROBE_PARAMETERS, enum space space, bool writing) {
  struct access access = access_of(group, lanes, site, wave, pattern, space);
  struct state *state = access.state;
  uint32_t flags = access.site->flags;
  if (writing && state->waves[wave].repeats >= REPEATS_BEFORE_HASHING) hash_store(&access, lanes);
  if (flags & SCALAR) lanes &= 1;
  uint64_t in_lds, in_private, doubtful = 0;
  share_out(&access, lanes, &in_lds, &in_private);
  uint64_t in_global = lanes & ~(in_lds | in_private);
  if (in_lds | in_private || flags & (SYNCHRONISES | POLLS | MAY_SIGNAL)) leave_trace(state);

  if (in_global) {
    if (writing) state->storing = true;
    doubtful = check_global(&access, in_global);
  }
  if (in_lds) in_lds = check_lds(&access, in_lds, &doubtful);
  if (in_private) doubtful |= in_private = check_private(&access, in_private);
  lanes = in_global | in_lds | in_private;

  if (flags & POLLS) note_polls(&access, lanes);
  uint64_t result = doubtful ? follow_lanes(&access, doubtful) : 0;
  // Flags in LDS are not told apart, so one lane stands for all.
  if (writing && flags & (SYNCHRONISES | MAY_SIGNAL))
    signal_flags(&access, space == LDS && flags & SYNCHRONISES ? lanes & -lanes : lanes);
  return result;
}

#define PROBE(name, space, writing)                                          \
  uint64_t name(PROBE_PARAMETERS) {                                          \
    return check_access(group, lanes, site, wave, pattern, space, writing); \
  }

// quick.c and lds.c try the common cases of the first six.
PROBE(read_global, GLOBAL, false)
PROBE(write_global, GLOBAL, true)
PROBE(read_flat, FLAT, false)
PROBE(write_flat, FLAT, true)
PROBE(read_lds, LDS, false)
PROBE(write_lds, LDS, true)
EXPORT PROBE(check_read_scratch, SCRATCH, false)
EXPORT PROBE(check_write_scratch, SCRATCH, true)
