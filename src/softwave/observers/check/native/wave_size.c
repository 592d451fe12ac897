// Decides whether a reduction over the lower half of a wave leaves out anything of the upper.
#include "check.h"

enum { HALF = 32 };

// As an integer, a float, or the upper dword of a double: what pads a sum, a minimum or a maximum.
static bool is_padding(uint32_t value) {
  uint32_t magnitude = value & INT32_MAX;
  return !magnitude || magnitude >= 0x7f000000;
}

// Row 0 has what each lane brings. The site's size is 1 if that has been through LDS, as partial
// results have, which both halves may well read alike.
EXPORT uint64_t check_upper_half(PROBE_PARAMETERS) {
  struct access access = access_of(group, lanes, site, wave, NULL, GLOBAL);
  const uint32_t *values = group->data[0];
  uint64_t left_out = 0;
  bool is_copy = true, is_flat = true;
  for (uint64_t upper = lanes >> HALF << HALF; upper; upper &= upper - 1) {
    uint32_t lane = __builtin_ctzll(upper);
    left_out |= (uint64_t)!is_padding(values[lane]) << lane;
    is_copy &= values[lane] == values[lane - HALF];
    is_flat &= values[lane] == values[0];
  }
  if (left_out && (!is_copy || (is_flat && !access.site->size)))
    report_lane(&access, REACHED, __builtin_ctzll(left_out), 0);
  return 0;
}
