// Reports an access that a test in the translated code has found to be outside its array.
#include "check.h"

// The rows are the guilty lanes, the halves of each one's offset, and the site of its array.
EXPORT uint64_t check_overrun(PROBE_PARAMETERS) {
  struct state *state = enter(group);
  if (!(lanes &= state->waves[wave].lanes)) return 0;
  uint32_t lane = __builtin_ctzll(lanes), program = state->operation->summary.program;
  report(OVERRUN, party_of(state, site, wave, lane), program,
         party_of(state, group->data[3][lane], wave, lane), program,
         (uint64_t)group->data[2][lane] << 32 | group->data[1][lane]);
  return 0;
}
