// Finds lanes of one wave that exchange values through LDS with no wave barrier between.
//
// The hardware keeps a wave's accesses in order, but the compiler sees one thread: it keeps a lane's
// own value in a register, and moves a load above a store to what is, for that lane, another place.
// So an exchange shows in the machine code in one of two ways:
//   - a lane reads what one other lane has written; or
//   - a lane writes what others have read with loads that MAY_BE_HOISTED. One reader is not enough
//     if its load feeds the store, as lockstep makes `s[i] += s[i + 1]` right.
//
// Each wave's time is cut into intervals by its wave barriers, and each place in LDS remembers its
// accesses of one interval. A place is the first byte of a narrow access, or of each dword.
//
// An exchange is a property of the code, so only the first and the last workgroups of a dispatch are
// followed, and each only for its first accesses.
#include "check.h"

#include <stdlib.h>

enum { FOLLOWED_GROUPS = 2, FOLLOWED_ACCESSES = 1 << 14 };

struct exchange {
  uint64_t interval, writers, readers;
  uint32_t written_at, read_at;  // sites
};

static bool is_followed(const struct state *state) {
  return state->index < FOLLOWED_GROUPS || state->index + 1 == state->operation->summary.serials;
}

static void begin_interval(struct state *state, uint32_t wave) {
  state->waves[wave].order.interval = ++state->order.exchanges.last_interval;
}

void reset_exchanges(struct state *state) {
  struct exchanges *exchanges = &state->order.exchanges;
  exchanges->budget = is_followed(state) ? FOLLOWED_ACCESSES : 0;
  for (uint32_t wave = 0; exchanges->budget && wave < state->wave_count; wave++)
    begin_interval(state, wave);
}

static struct exchange *place_at(struct state *state, uint32_t wave, uint32_t address) {
  struct exchanges *exchanges = &state->order.exchanges;
  if (address >= exchanges->capacity) {
    free(exchanges->places);
    exchanges->capacity = state->operation->lds_bytes;
    if (!(exchanges->places = calloc(exchanges->capacity, sizeof *exchanges->places))) abort();
  }
  struct exchange *place = &exchanges->places[address];
  uint64_t interval = state->waves[wave].order.interval;
  if (place->interval != interval) *place = (struct exchange){interval};
  return place;
}

static void report_exchange(const struct access *access, uint32_t lane, uint32_t address,
                            uint32_t other_site, uint64_t other_lanes) {
  struct state *state = access->state;
  uint32_t program = state->operation->summary.program;
  // The other steps of a reduction would only repeat it.
  if (!state->waves[access->wave].order.interval) return;
  state->waves[access->wave].order.interval = 0;
  report(LANE_EXCHANGE, party_of(state, access->number, access->wave, lane), program,
         party_of(state, other_site, access->wave, __builtin_ctzll(other_lanes)), program, address);
}

static void write_place(const struct access *access, uint32_t lane, uint32_t address) {
  struct exchange *place = place_at(access->state, access->wave, address);
  uint64_t own = 1ull << lane, others = place->readers & ~own;
  if (others && (others & (others - 1) || !(access->state->sites[place->read_at].flags & FEEDS_STORE)))
    report_exchange(access, lane, address, place->read_at, others);
  place->readers = 0;
  place->writers = (place->written_at == access->number ? place->writers : 0) | own;
  place->written_at = access->number;
}

static void read_place(const struct access *access, uint32_t lane, uint32_t address, bool is_alone) {
  struct exchange *place = place_at(access->state, access->wave, address);
  uint64_t own = 1ull << lane, writers = place->writers;
  if (writers && !(writers & own) && !(writers & (writers - 1)))
    report_exchange(access, lane, address, place->written_at, writers);
  if (!is_alone || !(access->site->flags & MAY_BE_HOISTED)) return;
  place->readers |= own;
  place->read_at = access->number;
}

static __attribute__((noinline)) void follow(const struct access *access, uint64_t lanes) {
  struct state *state = access->state;
  uint32_t addresses[64], size = access->site->size;
  leave_trace(state);
  state->order.exchanges.budget--;
  for (uint64_t left = lanes; left; left &= left - 1) {
    uint32_t lane = __builtin_ctzll(left);
    uint64_t address = address_of(access, lane);
    if (resolve(access->space, &address) != LDS || address + size > state->operation->lds_bytes)
      lanes &= ~(1ull << lane);
    addresses[lane] = address;
  }
  for (uint64_t left = lanes; left; left &= left - 1) {
    uint32_t lane = __builtin_ctzll(left);
    bool is_alone = true;  // or else it is a broadcast, which the compiler cannot tell apart
    for (uint64_t others = lanes ^ 1ull << lane; others; others &= others - 1)
      is_alone &= addresses[__builtin_ctzll(others)] != addresses[lane];
    for (uint32_t at = 0; at < size; at += 4)
      if (access->site->flags & WRITES) write_place(access, lane, addresses[lane] + at);
      else read_place(access, lane, addresses[lane] + at, is_alone);
  }
}

INLINE uint64_t check_exchange(PROBE_PARAMETERS, enum space space) {
  struct access access = access_of(group, lanes, site, wave, pattern, space);
  if (access.state->order.exchanges.budget && access.state->waves[wave].order.interval)
    follow(&access, lanes);
  return 0;
}

EXPORT uint64_t check_exchange_lds(PROBE_PARAMETERS) {
  return check_exchange(group, lanes, site, wave, pattern, LDS);
}

EXPORT uint64_t check_exchange_flat(PROBE_PARAMETERS) {
  return check_exchange(group, lanes, site, wave, pattern, FLAT);
}

EXPORT uint64_t check_wave_barrier(PROBE_PARAMETERS) {
  begin_interval(enter(group), wave);
  return 0;
}
