// The lanes of a load that cannot use its value. They race with nothing, but may still fault,
// except in LDS: a read beyond its end gives 0, and libraries let their idle threads make some.
#include "bounds.h"

static void check_bounds(const struct access *access, uint64_t lanes) {
  uint32_t size = access->site->size;
  for (uint64_t previous = UINT64_MAX; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    uint64_t address = address_of(access, lane);
    if (address == previous) continue;
    previous = address;
    enum space space = resolve(access->space, &address);
    if (space == GLOBAL) check_global_bounds(access, lane, address);
    else if (space == SCRATCH && !is_within_private(access, address, size))
      report_lane(access, OUTSIDE_PRIVATE, lane, address);
  }
}

#define UNUSED(name, space)                                                     \
  EXPORT uint64_t check_unused_##name(PROBE_PARAMETERS) {                       \
    struct access access = access_of(group, lanes, site, wave, pattern, space); \
    check_bounds(&access, lanes & *mask_row(group, 0));                         \
    return 0;                                                                   \
  }

UNUSED(global, GLOBAL)
UNUSED(flat, FLAT)
