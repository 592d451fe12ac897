// Memory accesses whose addresses are not affine, or that failed the
// generated code's own test. They go lane by lane, with every check.
#include "softwave.h"

#include <string.h>

// The upper halves of the apertures, as in ir/launch.py.
enum { SHARED_APERTURE = 0x10000000, PRIVATE_APERTURE = 0x20000000 };

#define EACH_LANE(lane, mask) \
  for (uint64_t rest = (mask), lane; rest && (lane = __builtin_ctzll(rest), 1); rest &= rest - 1)

struct site {
  struct group *group;
  uint32_t pc, wave;
  bool writes;
};

INLINE bool surely_reachable(const uint8_t *pages, uint64_t address, uint64_t size) {
  uint64_t ahead = pages[smaller(address >> PAGE_BITS, PAGE_COUNT)];
  return (address & (PAGE_BYTES - 1)) + size <= ahead << PAGE_BITS;
}

// The table of read-only pages if a read begins in one, and else the usual table.
INLINE const uint8_t *pages_for(const struct group *group, bool writes, uint64_t address) {
  const uint8_t *read_only = writes ? NULL : read_only_tables[group->command->queue->device->index];
  return read_only && surely_reachable(read_only, address, 1) ? read_only : group->pages;
}

// Returns whether all the bytes are the kernel's to write: some may lie beside a fragment.
static __attribute__((noinline, cold)) bool check_ends(const struct site *site, uint32_t lane,
                                                       uint64_t address, uint64_t size) {
  bool is_inside = true;
  for (uint64_t done = 0, part; done < size; done += part) {
    uint64_t at = address + done;
    part = smaller(size - done, PAGE_BYTES - at % PAGE_BYTES);
    const uint8_t *pages = pages_for(site->group, site->writes, at);
    if (surely_reachable(pages, at, 1) || page_reachable_on_demand(at)) continue;
    enum fragment_place place = place_among_fragments(at, part);
    if (place == NO_FRAGMENT)
      sw_fault(site->group, site->writes ? BAD_WRITE : BAD_READ, site->pc, site->wave, lane,
               address);
    is_inside &= place == IN_FRAGMENT;
  }
  return is_inside;
}

// Null for a write that would change the host's heap.
INLINE uint8_t *global_pointer(const struct site *site, const uint8_t *pages, uint32_t lane,
                               uint64_t address, uint32_t size) {
  if (__builtin_expect(!surely_reachable(pages, address, size), 0) &&
      !check_ends(site, lane, address, size) && site->writes)
    return NULL;
  return (uint8_t *)address;
}

// As on a card, a small overrun goes unnoticed. Here the bytes beyond the array are dropped.
static __attribute__((noinline, cold)) void store_inside(const struct site *site, uint32_t lane,
                                                         uint64_t address, uint32_t size) {
  for (uint32_t at = 0; at < size; at++)
    if (check_ends(site, lane, address + at, 1))
      *(uint8_t *)(address + at) = site->group->data[at / 4][lane] >> at % 4 * 8;
}

// Scratch is interleaved: a dword of every lane, then the next dword.
INLINE uint8_t *scratch_pointer(const struct site *site, uint32_t lane, uint32_t address,
                                uint32_t size) {
  struct group *group = site->group;
  if ((uint64_t)address + size > group->scratch_bytes)
    sw_fault(group, PAST_SCRATCH, site->pc, site->wave, lane, address);
  size_t row = (size_t)site->wave * group->scratch_bytes + (address & ~3u);
  return group->scratch + row * group->wave_size + (group->first_lane + lane) * 4 + (address & 3);
}

INLINE void move_dword(struct group *group, bool writes, uint32_t lane, uint32_t dword,
                       uint8_t *memory, uint32_t bytes) {
  uint32_t *value = &group->data[dword][lane];
  if (writes) {
    memcpy(memory, value, bytes);
  } else {
    uint32_t loaded = 0;
    memcpy(&loaded, memory, bytes);
    *value = loaded;
  }
}

INLINE void move_lane(struct group *group, bool writes, uint32_t lane, uint8_t *memory,
                      uint32_t size) {
  // Other threads must not see half of a 64-bit value: relaxed atomics are plain accesses.
  if (size == 8 && writes) {
    uint64_t value = group->data[0][lane] | (uint64_t)group->data[1][lane] << 32;
    __atomic_store_n((uint64_t *)memory, value, __ATOMIC_RELAXED);
  } else if (size == 8) {
    uint64_t value = __atomic_load_n((uint64_t *)memory, __ATOMIC_RELAXED);
    group->data[0][lane] = value;
    group->data[1][lane] = value >> 32;
  } else {
    for (uint32_t at = 0; at < size; at += 4)
      move_dword(group, writes, lane, at / 4, memory + at, smaller(size, 4));
  }
}

static __attribute__((noinline)) void move_bytes(const struct site *site, enum space space,
                                                 uint32_t lane, uint32_t address, uint32_t size) {
  struct group *group = site->group;
  for (uint32_t at = 0; at < size; at++) {
    uint32_t *dword = &group->data[at / 4][lane];
    if (!site->writes && at % 4 == 0) *dword = 0;
    if (space == LDS && address + at >= group->lds_bytes) continue;
    uint8_t *memory =
        space == LDS ? group->lds + (address + at) : scratch_pointer(site, lane, address + at, 1);
    uint8_t *value = (uint8_t *)dword + at % 4;
    *(site->writes ? memory : value) = *(site->writes ? value : memory);
  }
}

INLINE void move_local(const struct site *site, bool writes, enum space space, uint32_t lane,
                       uint32_t address, uint32_t size) {
  struct group *group = site->group;
  if (space == LDS && (uint64_t)address + size <= group->lds_bytes) {
    move_lane(group, writes, lane, group->lds + address, size);
  } else if (space == SCRATCH && address % smaller(size, 4) == 0) {
    uint8_t *memory = scratch_pointer(site, lane, address, size);
    for (uint32_t at = 0; at < size; at += 4)
      move_dword(group, writes, lane, at / 4, memory + at * group->wave_size, smaller(size, 4));
  } else {
    move_bytes(site, space, lane, address, size);
  }
}

INLINE enum space space_of(uint64_t address) {
  return address >> 32 == SHARED_APERTURE    ? LDS
         : address >> 32 == PRIVATE_APERTURE ? SCRATCH
                                             : GLOBAL;
}

INLINE bool is_whole_wave(const struct group *group, uint64_t mask) {
  return mask == ~0ull >> (64 - group->wave_size);
}

INLINE bool advances_by(const struct group *group, uint64_t step) {
  const uint64_t *addresses = group->addresses.wide;
  if (addresses[1] - addresses[0] != step) return false;
  uint64_t difference = 0;
  for (uint32_t half = 0; half < group->wave_size; half += 32)
    for (uint64_t lane = half; lane < half + 32; lane++)
      difference |= addresses[lane] - addresses[0] - lane * step;
  return !difference;
}

INLINE bool has_one_local_address(const struct group *group) {
  uint32_t difference = 0;
  for (uint32_t half = 0; half < group->wave_size; half += 32)
    for (uint32_t lane = half; lane < half + 32; lane++)
      difference |= group->addresses.narrow[lane] ^ group->addresses.narrow[0];
  return !difference;
}

// A variable on the stack has one address in all lanes, so each of its dwords is a row of scratch.
INLINE bool move_variable(const struct site *site, bool writes, uint32_t address, uint32_t size,
                          uint64_t mask) {
  struct group *group = site->group;
  if (size < 4 || address % 4 || (uint64_t)address + size > group->scratch_bytes) return false;
  uint32_t *row = (uint32_t *)scratch_pointer(site, 0, address, size);
  for (uint32_t dword = 0; dword < size / 4; dword++, row += group->wave_size) {
    uint32_t *values = group->data[dword];
    if (writes && !is_whole_wave(group, mask)) {
      EACH_LANE(lane, mask) row[lane] = values[lane];
      continue;
    }
    for (uint32_t half = 0; half < group->wave_size; half += 32)
      memcpy((writes ? row : values) + half, (writes ? values : row) + half, 32 * 4);
  }
  return true;
}

INLINE void move_wave(struct group *group, bool writes, enum space space, uint32_t size,
                      uint64_t mask, uint32_t pc, uint32_t wave) {
  const struct site site = {group, pc, wave, writes};
  if (space == SCRATCH && has_one_local_address(group) &&
      move_variable(&site, writes, group->addresses.narrow[0], size, mask))
    return;
  if (space == LDS || space == SCRATCH) {
    EACH_LANE(lane, mask) move_local(&site, writes, space, lane, group->addresses.narrow[lane], size);
    return;
  }
  uint64_t first = group->addresses.wide[0];
  if (space == FLAT && space_of(first) == SCRATCH && advances_by(group, 0) &&
      move_variable(&site, writes, first, size, mask))
    return;
  const uint8_t *pages = pages_for(group, writes, first);
  uint32_t bytes = 4 * group->wave_size;
  if (size == 4 && (!writes || is_whole_wave(group, mask)) && advances_by(group, 4) &&
      surely_reachable(pages, first, bytes)) {
    memcpy(writes ? (void *)first : group->data, writes ? group->data : (void *)first, bytes);
    return;
  }
  EACH_LANE(lane, mask) {
    uint64_t address = group->addresses.wide[lane];
    if (space == FLAT && space_of(address) != GLOBAL)
      move_local(&site, writes, space_of(address), lane, address, size);
    else if (global_pointer(&site, pages, lane, address, size) || !writes)
      move_lane(group, writes, lane, (uint8_t *)address, size);
    else
      store_inside(&site, lane, address, size);
  }
}

#define ACCESS(name, space, size)                                                               \
  EXPORT void sw_load_##name##_##size(struct group *g, uint64_t mask, uint32_t pc, uint32_t w) { \
    move_wave(g, false, space, size, mask, pc, w);                                              \
  }                                                                                             \
  EXPORT void sw_store_##name##_##size(struct group *g, uint64_t mask, uint32_t pc, uint32_t w) { \
    move_wave(g, true, space, size, mask, pc, w);                                               \
  }
#define EVERY_SIZE(name, space)                                        \
  ACCESS(name, space, 1) ACCESS(name, space, 2) ACCESS(name, space, 4) \
  ACCESS(name, space, 8) ACCESS(name, space, 12) ACCESS(name, space, 16)

EVERY_SIZE(global, GLOBAL)
EVERY_SIZE(lds, LDS)
EVERY_SIZE(scratch, SCRATCH)
EVERY_SIZE(flat, FLAT)

// Where to read one address that the whole wave shares.
EXPORT void *sw_reach(struct group *group, uint64_t mask, uint32_t pc, uint32_t wave,
                      uint64_t address, uint32_t size) {
  if (!mask) return group->spare;
  const struct site site = {group, pc, wave, false};
  return global_pointer(&site, group->pages, __builtin_ctzll(mask), address, size);
}

// The same for one lane of a loop, whose address was not within the load's cached bounds.
EXPORT void *sw_reach_past_bounds(struct group *group, uint64_t mask, uint32_t pc, uint32_t wave,
                                  uint64_t address, uint32_t size, uint32_t index) {
  if (mask) group->addresses.wide[__builtin_ctzll(mask)] = address;
  sw_refill_bounds(group, mask, pc, wave, index);
  return sw_reach(group, mask, pc, wave, address, size);
}

// Turns the addresses of an atomic, always given in 64 bits, into host pointers.
EXPORT void sw_resolve(struct group *group, uint64_t mask, uint32_t pc, uint32_t wave,
                       enum space space, uint32_t size) {
  const struct site site = {group, pc, wave, true};
  group->spare[0] = 0;
  if (space == LDS) {  // which cannot fault, so its loop needs no calls
    uint64_t lds = (uint64_t)group->lds, spare = (uint64_t)group->spare, room = group->lds_bytes;
    EACH_LANE(lane, mask) {
      uint64_t local = (uint32_t)group->addresses.wide[lane];
      group->addresses.wide[lane] = local + size <= room ? lds + local : spare;
    }
    return;
  }
  EACH_LANE(lane, mask) {
    uint64_t *address = &group->addresses.wide[lane];
    uint32_t local = *address;
    enum space actual = space == FLAT ? space_of(*address) : space;
    void *pointer;
    if (actual == LDS)
      pointer = (uint64_t)local + size <= group->lds_bytes ? group->lds + local : (void *)group->spare;
    else if (actual == SCRATCH && size == 4)
      pointer = scratch_pointer(&site, lane, local & ~3u, size);
    else
      pointer = global_pointer(&site, group->pages, lane, *address, size);
    *address = (uint64_t)(pointer ? pointer : group->spare);
  }
}
