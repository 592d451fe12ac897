// Settles what wave_size.py and sync_masks.py cannot know before the kernel runs.
//
// The site of a finding's other party is an address: the one by which the user knows the place.
#include "check.h"

enum { HALF = 32, STEPS_OF_A_HALF = HALF - 1 };

static void report_at(const struct access *access, uint32_t lane, uint32_t users_address,
                      uint64_t detail) {
  uint32_t program = access->state->operation->summary.program;
  report(REACHED, party_of(access->state, access->number, access->wave, lane), program,
         party_of(access->state, users_address, access->wave, lane), program, detail);
}

// The rows are the lanes with a wrong mask, the user's address, and the halves of each one's mask.
// The detail is the active lanes that the mask leaves out, or else the idle ones that it names.
EXPORT uint64_t check_sync_mask(PROBE_PARAMETERS) {
  struct access access = access_of(group, lanes, site, wave, NULL, GLOBAL);
  uint64_t wrong = lanes & *mask_row(group, 0);
  if (!wrong) return 0;
  uint32_t lane = __builtin_ctzll(wrong);
  uint64_t mask = (uint64_t)group->data[3][lane] << 32 | group->data[2][lane];
  uint64_t left_out = lanes & ~mask;
  report_at(&access, left_out ? (uint32_t)__builtin_ctzll(left_out) : lane, group->data[1][lane],
            left_out ? left_out : mask & ~lanes);
  return 0;
}

// As an integer, a float, or the upper dword of a double: what pads a sum, a minimum or a maximum.
static bool is_padding(uint32_t value) {
  uint32_t magnitude = value & INT32_MAX;
  return !magnitude || magnitude >= 0x7f000000;
}

// Returns the lanes of the upper half that bring something of their own. Any constant may pad, and
// both halves may well read the same partial results from LDS.
static uint64_t contributing(const uint32_t *values, uint64_t lanes, bool from_lds) {
  uint64_t found = 0;
  bool is_copy = true, is_flat = true;
  lanes = lanes >> HALF << HALF;
  for (uint64_t left = lanes; left; left &= left - 1) {
    uint32_t lane = __builtin_ctzll(left);
    found |= (uint64_t)!is_padding(values[lane]) << lane;
    is_copy &= values[lane] == values[lane - HALF];
    is_flat &= values[lane] == values[__builtin_ctzll(lanes)];
  }
  return (is_copy && is_flat ? from_lds : is_copy || is_flat) ? 0 : found;
}

// Row 0 has what each lane brings. The site's size is 1 if that has been through LDS.
EXPORT uint64_t check_upper_half(PROBE_PARAMETERS) {
  struct access access = access_of(group, lanes, site, wave, NULL, GLOBAL);
  if ((lanes = contributing(group->data[0], lanes, access.site->size)))
    report_lane(&access, REACHED, __builtin_ctzll(lanes), 0);
  return 0;
}

// The run of shuffles that a wave made last, each twice or half as long as the one before. A wave
// keeps its thread from one barrier to the next, and no more is needed.
static _Thread_local struct reduction {
  uint32_t serial, wave;
  uint32_t steps, last_step;  // a set of distances, and one of them
  uint32_t site, users_address;
  uint64_t contributing;
  bool has_chosen_first_lane;
} reduction;

static bool is_own(const struct state *state, uint32_t wave) {
  return reduction.serial == state->serial && reduction.wave == wave;
}

// Returns the distance of a step down or across a whole wave, or 0 for any other shuffle.
static uint32_t step_of(const uint32_t *sources, uint64_t lanes) {
  uint32_t step = sources[0];
  bool is_down = true, is_across = true;
  if (!(lanes & 1) || step & (step - 1)) return 0;
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    is_down &= sources[lane] == (lane + step < 2 * HALF ? lane + step : lane);
    is_across &= sources[lane] == (lane ^ step);
  }
  return is_down || is_across ? step : 0;
}

// The rows are what each lane brings, the lane that it reads, and the user's address. The site's
// size is as above.
EXPORT uint64_t check_reduction_step(PROBE_PARAMETERS) {
  struct state *state = enter(group);
  if (!lanes) return 0;
  uint32_t step = step_of(group->data[1], lanes), last = reduction.last_step;
  bool is_next = (step == 2 * last || 2 * step == last) && !(reduction.steps & step);
  if (!is_own(state, wave) || !(is_next || step == last))
    reduction = (struct reduction){state->serial, wave, .site = site,
                                   .users_address = group->data[2][0]};
  reduction.steps |= reduction.last_step = step;
  if (step && reduction.steps == step)  // a wide value takes several shuffles
    reduction.contributing |= contributing(group->data[0], lanes, state->sites[site].size);
  reduction.has_chosen_first_lane = false;
  return 0;
}

// Row 1 has been compared with 0, which holds in lane 0 alone.
EXPORT uint64_t check_choice_of_lane(PROBE_PARAMETERS) {
  if (!is_own(enter(group), wave)) return 0;
  for (uint32_t lane = 0; lane < 2 * HALF; lane++)
    if (group->data[1][lane] != lane) return 0;
  reduction.has_chosen_first_lane = true;
  return 0;
}

enum { UNRELATED, MAY_BE_BY_FIRST_LANE, BY_FIRST_LANE };  // `_Store` in reduction_probes.py

// A store ends the reduction, unless it is to the stack. Row 0 has its address's top dword.
EXPORT uint64_t check_reduction_stored(PROBE_PARAMETERS) {
  struct state *state = enter(group);
  if (!lanes || !is_own(state, wave)) return 0;
  if (group->data[0][__builtin_ctzll(lanes)] == PRIVATE_APERTURE) return 0;
  bool is_chosen =
      site == BY_FIRST_LANE || (site == MAY_BE_BY_FIRST_LANE && reduction.has_chosen_first_lane);
  if (lanes == 1 && is_chosen && reduction.steps == STEPS_OF_A_HALF && reduction.contributing)
    report_at(&(struct access){state, NULL, reduction.site, wave},
              __builtin_ctzll(reduction.contributing), reduction.users_address, 0);
  reduction.steps = reduction.last_step = 0;
  return 0;
}
