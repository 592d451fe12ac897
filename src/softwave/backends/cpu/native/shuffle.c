// `softwave run --shuffle`: orders of workgroups and waves that depend only on a seed.
#include "softwave.h"

static uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ x >> 27) * 0x94d049bb133111ebull;
  return x ^ x >> 31;
}

// Each step is a bijection on the next power of two, repeated until the result is in range.
static uint64_t permute(uint64_t index, uint64_t count, uint64_t key) {
  int bits = count > 1 ? 64 - __builtin_clzll(count - 1) : 1;
  do {
    for (uint64_t step = 0, round_key = key; step < 4; step++) {
      round_key = mix(round_key + 1);
      index = (index * (round_key | 1) + (round_key >> 32)) & UINT64_MAX >> (64 - bits);
      index ^= index >> (bits + 1) / 2;
    }
  } while (index >= count);
  return index;
}

// A kernel that waits for earlier workgroups relies on their being resident, as on a card.
void shuffle_group(struct group *group, uint64_t place) {
  const struct launch *launch = &group->command->launch;
  uint64_t groups = group->command->pieces;
  uint64_t window = launch->program.may_spin ? launch->resident_limit : groups;
  uint64_t first = place - place % window, seed = mix(launch->shuffle);
  uint64_t index = first + permute(place - first, smaller(window, groups - first), seed + first);
  group->wave_order = mix(seed + index);
  for (int axis = 0; axis < 3; axis++) {
    uint32_t count = divide_up(launch->grid[axis], launch->block[axis]);
    group->id[axis] = index % count;
    index /= count;
  }
}

// Every round has an order of its own.
EXPORT uint32_t sw_shuffled_wave(struct group *group, uint32_t place) {
  if (!place) group->wave_order = mix(group->wave_order + 1);
  return permute(place, group->waves, group->wave_order);
}
