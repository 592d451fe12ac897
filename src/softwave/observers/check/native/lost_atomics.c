// Finds float atomics on fine-grained memory. Only GPUs that do them in L2 alone have this probe.
#include "check.h"

EXPORT uint64_t check_grain(PROBE_PARAMETERS) {
  struct access access = access_of(group, lanes, site, wave, pattern, FLAT);
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    uint64_t address = address_of(&access, lane);
    if (resolve(FLAT, &address) != GLOBAL) continue;
    const struct region *region = region_for(&access, address, access.site->size);
    if (region && region->is_fine_grained) report_lane(&access, LOST_ATOMIC, lane, address);
  }
  return 0;
}
