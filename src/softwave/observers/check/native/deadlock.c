// Finds the moment when every running wave goes round a loop in which nothing changes: not the
// variables that decide its branches and stores, nor what it polls, nor what it stores. The test
// counts iterations, so the machine's speed decides only when it is made.
#include "check.h"

typedef void fault_function(struct group *, uint32_t kind, uint32_t pc, uint32_t wave,
                            uint32_t lane, uint64_t address);

EXPORT fault_function *check_fault;  // the back end's `sw_fault`

enum progress { MOVING, TOO_SOON, STALLED_ON_LDS, STALLED };
enum { CONVINCING_LAPS = 4 * REPEATS_BEFORE_HASHING, LONGEST_LAP = 4096 };

struct waiter {
  struct party party;  // the site is a barrier or a polling access
  uint32_t at_barrier;
  uint64_t address;
};

// The dwords on which a wave has ever seemed stuck. A collision can only hide a deadlock.
enum { AWAITED_BITS = 14 };
static atomic_bool awaited[1 << AWAITED_BITS];

static atomic_bool *is_awaited(uint64_t address) {
  return &awaited[address / 8 * 0x9e3779b97f4a7c15ull >> (64 - AWAITED_BITS) ^ (address / 4 & 1)];
}

static void note_polled(const struct access *access, uint64_t address, const void *memory) {
  struct wave *wave = &access->state->waves[access->wave];
  for (uint32_t at = 0; at < access->site->size; at++)
    wave->signature = (wave->signature ^ ((const uint8_t *)memory)[at]) * 0x100000001b3ull;
  wave->signature += address;
  for (uint32_t at = 0; wave->repeats && at < access->site->size; at += 4)
    if (!*is_awaited(address + at)) *is_awaited(address + at) = true;
}

static void note_polled_global(const struct access *access, const struct region *region,
                               uint64_t address) {
  struct wave *wave = &access->state->waves[access->wave];
  // Where the value cannot be seen, or the runtime or another process is to answer, the wave counts
  // as moving.
  if (region && region->shadow && !region->is_shared) note_polled(access, address, (void *)address);
  else if (!region || region->on_host || region->is_shared) wave->changes++;
  wave->polls_global = true;
}

static void note_polled_private(const struct access *access, uint32_t lane, uint64_t address) {
  const struct group *group = access->state->group;
  const uint32_t *rows = (uint32_t *)group->scratch +
                         (access->wave * group->scratch_bytes + address) / 4 * group->wave_size;
  uint64_t *signature = &access->state->waves[access->wave].signature;
  for (uint32_t at = 0; at < dwords_of(access->site); at++)
    *signature = *signature * 31 + rows[at * group->wave_size + lane];
}

void note_polls(const struct access *access, uint64_t lanes) {
  struct wave *wave = &access->state->waves[access->wave];
  for (uint64_t previous = UINT64_MAX; lanes; lanes &= lanes - 1) {
    uint64_t lane = __builtin_ctzll(lanes), address = address_of(access, lane);
    enum space space = resolve(access->space, &address);
    if (space == SCRATCH) {
      if (!(access->site->flags & WRITES)) note_polled_private(access, lane, address);
    } else if (address != previous) {
      if (space == LDS) note_polled(access, address, access->state->group->lds + address);
      else note_polled_global(access, region_for(access, address, access->site->size), address);
      wave->polled_site = access->number;
      wave->polled_address = previous = address;
    }
  }
}

// The same atomic can change memory each time, which matters if anything may be waiting for that.
static bool may_end_wait(const struct access *access, uint64_t address) {
  enum space space = resolve(access->space, &address);
  const struct region *region =
      space == GLOBAL ? region_for(access, address, access->site->size) : NULL;
  if (space == GLOBAL && (!region || !region->shadow || region->on_host || region->is_shared ||
                          region->is_view || region->is_fine_grained))
    return true;
  return *is_awaited(address) || *is_awaited(address + access->site->size - 1);
}

void hash_store(const struct access *access, uint64_t lanes) {
  const struct group *group = access->state->group;
  struct wave *wave = &access->state->waves[access->wave];
  bool is_unseen = (access->site->flags & (UPDATES | POLLS)) == UPDATES;
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    if (is_unseen && may_end_wait(access, address_of(access, lane))) wave->changes++;
    wave->stored = mixed(wave->stored, address_of(access, lane));
    for (uint32_t at = 0; at < dwords_of(access->site); at++)
      wave->stored = mixed(wave->stored, group->data[at][lane]);
  }
}

static void note_change(struct wave *wave) {
  wave->changes++;
  wave->repeats = wave->polls_global = 0;
}

static void end_lap(struct wave *wave) {
  if (wave->signature != wave->last_signature ||
      (wave->repeats > REPEATS_BEFORE_HASHING && wave->stored != wave->last_stored))
    note_change(wave);
  else if (wave->repeats <= REPEATS_BEFORE_HASHING)
    wave->repeats++;
  wave->laps++;
  wave->last_signature = wave->signature;
  wave->last_stored = wave->stored;
  wave->signature = wave->stored = wave->iterations = 0;
}

// For the latch of a loop that is not waiting, around one that may be.
EXPORT uint64_t check_advance(struct group *group, uint64_t lanes, uint32_t pc, uint32_t number,
                              const struct pattern *unused) {
  note_change(&enter(group)->waves[number]);
  return 0;
}

// The site is the latch's offset in the image, and the operand a hash of the loop's variables.
// A lap lasts until those are as they were, which Brent's cycle detection finds.
EXPORT uint64_t check_iteration(struct group *group, uint64_t lanes, uint32_t pc, uint32_t number,
                                const struct pattern *unused) {
  struct state *state = enter(group);
  struct wave *wave = &state->waves[number];
  uint64_t variables = pc;
  for (uint32_t pair = 0; pair < group->wave_size / 2; pair++)
    variables = mixed(variables, mask_row(group, 0)[pair]);
  wave->signature = mixed(wave->signature, variables);
  if (variables == wave->lap_start) {
    end_lap(wave);
    leave_trace(state);  // the watchdog must see which waves have ended or wait at a barrier
  } else if (++wave->iterations > wave->longest_lap) {
    note_change(wave);
    wave->longest_lap = smaller(2 * wave->iterations, LONGEST_LAP);
    wave->lap_start = variables;
    wave->iterations = 0;
  }
  if (state->deadlocked) check_fault(group, DEADLOCKED, pc, number, 0, 0);
  return 0;
}

static enum progress progress_since_noted(void) {
  bool any = false, too_soon = false, polls_global = false;
  for (struct state *state = all_states; state; state = state->next) {
    // Also of a workgroup that has ended since, which may have released the next in a chain.
    for (struct wave *wave = state->waves; wave < state->waves + state->wave_count; wave++)
      if (wave->changes != wave->seen_changes) return MOVING;
    if (!state->live) continue;
    bool polls = false;
    for (uint32_t number = 0; number < state->wave_count; number++) {
      struct wave *wave = &state->waves[number];
      uint64_t laps = wave->laps - wave->seen_laps;
      if (state->ended >> number & 1) continue;
      if (state->arrived >> number & 1 && !laps) {
        if (wave->barriers != wave->seen_barriers) return MOVING;
        continue;
      }
      // It may have left its loop for a barrier, so the comparison starts afresh.
      if (state->arrived >> number & 1 && laps < CONVINCING_LAPS && laps == wave->laps_when_asked)
        return MOVING;
      wave->laps_when_asked = laps;
      polls = true;
      too_soon |= laps < CONVINCING_LAPS;
      polls_global |= wave->polls_global;
    }
    too_soon |= !polls;
    any = true;
  }
  return !any ? MOVING : too_soon ? TOO_SOON : polls_global ? STALLED : STALLED_ON_LDS;
}

// Compares with the last call that did not come too soon.
EXPORT enum progress check_progress(void) {
  enum progress progress = progress_since_noted();
  for (struct state *state = all_states; state && progress != TOO_SOON; state = state->next) {
    for (struct wave *wave = state->waves; wave < state->waves + MAX_WAVES; wave++) {
      wave->seen_changes = wave->changes;
      wave->seen_laps = wave->laps;
      wave->seen_barriers = wave->barriers;
    }
  }
  return progress;
}

// Lists the waves that wait, as far as there is room, and returns how many there are.
EXPORT uint32_t check_list_waiters(struct waiter *waiters, uint32_t room) {
  uint32_t count = 0;
  for (struct state *state = all_states; state; state = state->next) {
    for (uint32_t number = 0; state->live && number < state->wave_count; number++) {
      const struct wave *wave = &state->waves[number];
      if (state->ended >> number & 1 || count++ >= room) continue;
      bool at_barrier = state->arrived >> number & 1;
      uint32_t site = at_barrier ? wave->barrier_site : wave->polled_site;
      waiters[count - 1] = (struct waiter){{state->operation_number, site, state->index, number, 0},
                                           at_barrier,
                                           wave->polled_address};
    }
  }
  return count;
}

EXPORT void check_stop_waiters(void) {
  for (struct state *state = all_states; state; state = state->next) state->deadlocked = true;
}
