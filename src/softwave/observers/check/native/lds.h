// The shadow of LDS. See lds.c.
#pragma once

#include "bounds.h"

enum { LAST_LDS_EPOCH = 255 };

void reset_lds(struct state *);
void forget_lds_accesses(struct state *);
// Returns the lanes that are within bounds, and adds those that `follow_lanes` must see.
uint64_t check_lds(const struct access *, uint64_t lanes, uint64_t *doubtful);

// Advances the workgroup's time.
INLINE void tick(struct state *state) {
  if (++state->now - state->lds_base > LAST_LDS_EPOCH) forget_lds_accesses(state);
}
