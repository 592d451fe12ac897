// Tells a struct's padding from data that is missing, as a copy of either looks the same.
#include "defined_bytes.h"

enum { LARGEST_LONE_STRUCT = 64, LARGEST_STRUCT = 256 };

// An allocation, or without one the workgroup's LDS.
struct memory {
  const struct region *region;
  const struct state *state;
};

static bool is_in(struct memory memory, uint64_t address) {
  return memory.region ? holds(memory.region, address, 1)
                       : address < memory.state->operation->lds_bytes;
}

static bool is_defined_in(struct memory memory, uint64_t address) {
  if (!is_in(memory, address)) return false;
  uint8_t shadow =
      memory.region ? *shadow_of(memory.region, address) : ~memory.state->values.lds[address / 4];
  return shadow >> address % 4 & 1;
}

// Counts the bytes from an address on that are all defined, or all not. It stops beyond the limit.
static uint32_t run_length(struct memory memory, uint64_t address, int step, bool defined,
                           uint32_t limit) {
  uint32_t length = 0;
  for (; length <= limit && is_in(memory, address) && is_defined_in(memory, address) == defined;
       address += step)
    length++;
  return length;
}

// Padding is a short gap that ends where a larger type could begin. It follows a few fields, or
// else it recurs. A longer stretch that lacks only its last element is more likely a fault.
bool is_padding(const struct region *region, const struct state *state, uint64_t address) {
  struct memory memory = {region, state};
  uint64_t start = address + 1 - run_length(memory, address, -1, false, LONGEST_PADDING);
  uint32_t length = run_length(memory, start, 1, false, LONGEST_PADDING);
  uint32_t alignment = length < 4 ? 2 : length < 8 ? 8 : 16;
  if (!length || length > LONGEST_PADDING || (start + length) % alignment) return false;
  uint32_t before = run_length(memory, start - 1, -1, true, LARGEST_STRUCT);
  if (!before || before > LARGEST_STRUCT) return false;
  if (length < 8 && before + length <= LARGEST_LONE_STRUCT) return true;
  return is_in(memory, start - before - 1) ||
         run_length(memory, start + length, 1, true, LARGEST_STRUCT) == before;
}

// A union or an array that is partly in use leaves a longer gap, and the next struct has another.
bool is_spare_room(const struct region *region, const struct state *state, uint64_t address) {
  struct memory memory = {region, state};
  uint32_t behind = run_length(memory, address, -1, false, LARGEST_STRUCT);
  uint64_t start = address + 1 - behind;
  if (behind > LARGEST_STRUCT || !is_in(memory, start - 1)) return false;
  uint32_t length = run_length(memory, start, 1, false, LARGEST_STRUCT);
  if (length > LARGEST_STRUCT) return false;
  uint32_t before = run_length(memory, start - 1, -1, true, LARGEST_STRUCT);
  if (before <= LARGEST_STRUCT && is_in(memory, start - before - 1)) return true;
  uint32_t after = run_length(memory, start + length, 1, true, LARGEST_STRUCT);
  return after <= LARGEST_STRUCT && is_in(memory, start + length + after);
}
