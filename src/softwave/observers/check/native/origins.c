// Remembers where undefined values come from, and reports their uses.
//
// Registers carry no origins, which would double the cost of the shadows. Each wave instead keeps
// the last undefined value that each load and shuffle gave it, in 32 slots for either kind, by
// site. Translation knows which slots can reach a use. Of those, the latest that fits the lane is
// blamed. A store writes its origin into memory's shadow, and a load of that takes it over.
#include "origins.h"

#include <stdlib.h>

enum { SLOTS = 32, REMEMBERED_MOVES = 256 };

struct source {
  uint64_t lanes, time;
  struct origin origin;
};

static void note_in_slot(struct wave_values *values, uint32_t slot, uint64_t lanes,
                         struct origin origin) {
  static _Thread_local uint64_t now;
  if (!values->sources && !(values->sources = malloc(2 * SLOTS * sizeof *values->sources))) abort();
  values->sources[slot] = (struct source){lanes, ++now, origin};
  values->live_sources |= 1ull << slot;
}

void note_source(const struct access *access, uint64_t lanes, struct origin origin) {
  note_in_slot(&access->state->waves[access->wave].values, access->number % SLOTS, lanes, origin);
}

EXPORT uint64_t check_absent_lanes(PROBE_PARAMETERS) {
  struct state *state = enter(group);
  lanes &= *mask_row(group, 0) & state->waves[wave].lanes;
  if (!lanes) return 0;
  struct origin origin = {party_of(state, site, wave, __builtin_ctzll(lanes)),
                          state->operation->summary.program};
  note_in_slot(&state->waves[wave].values, SLOTS + site % SLOTS, lanes, origin);
  return 0;
}

struct origin blamed(const struct state *state, uint32_t wave, uint64_t sources, uint64_t *lanes) {
  const struct wave_values *values = &state->waves[wave].values;
  const struct source *best = NULL;
  uint64_t best_rank = 0;
  for (sources &= values->live_sources; sources; sources &= sources - 1) {
    const struct source *source = &values->sources[__builtin_ctzll(sources)];
    uint64_t rank = (uint64_t)!!(source->lanes & *lanes) << 63 | source->time;
    if (rank > best_rank) best = source, best_rank = rank;
  }
  if (!best) return (struct origin){NO_PARTY, NOBODY};
  if (best->lanes & *lanes) *lanes &= best->lanes;
  return best->origin;
}

void report_undefined(const struct access *access, uint64_t lanes, struct origin origin) {
  const struct state *state = access->state;
  report(origin.is_copied ? UNDEFINED_COPY : UNDEFINED,
         party_of(state, access->number, access->wave, __builtin_ctzll(lanes)),
         state->operation->summary.program, origin.party, origin.program, origin.address);
}

// Its words are the undefined lanes, and the sources that can reach it.
static void use(const struct access *access, uint64_t lanes) {
  const uint64_t *words = mask_row(access->state->group, 0);
  if (!(lanes &= words[0] & access->state->waves[access->wave].lanes)) return;
  struct origin origin = blamed(access->state, access->wave, words[1], &lanes);
  report_undefined(access, lanes, origin);
}

EXPORT uint64_t check_used_in_address(PROBE_PARAMETERS) {
  use(&(struct access){enter(group), NULL, site, wave}, lanes);
  return 0;
}

// A conversion may branch on what it converts.
EXPORT uint64_t check_used_in_branch(PROBE_PARAMETERS) {
  struct state *state = enter(group);
  if (state->operation->value_use != ONLY_COPIES)
    use(&(struct access){state, NULL, site, wave}, lanes);
  return 0;
}

static bool is_same_load(const struct origin *a, const struct origin *b) {
  return a->party.site == b->party.site && a->program == b->program;
}

uint32_t number_origin(struct group_values *values, struct origin origin) {
  if (!values->origins && !(values->origins = malloc(MOST_STORED_ORIGINS * sizeof origin))) abort();
  for (uint32_t index = 0; index < values->origin_count; index++)
    if (is_same_load(&values->origins[index], &origin)) return index + 1;
  if (values->origin_count < MOST_STORED_ORIGINS) values->origins[values->origin_count++] = origin;
  return values->origin_count;
}

// The latest moves. Those from one origin into one allocation share an entry, for their hull.
static struct move {
  uint32_t region;
  struct extent extent;
  struct origin origin;
} moves[REMEMBERED_MOVES];
static uint64_t move_count;
static atomic_flag moves_lock = ATOMIC_FLAG_INIT;

static void lock_moves(void) {
  while (atomic_flag_test_and_set(&moves_lock)) sched_yield();
}

static void unlock_moves(void) { atomic_flag_clear(&moves_lock); }

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(lock_moves, unlock_moves, unlock_moves);
}

static struct move *move_at(uint64_t age) {
  return age < smaller(move_count, REMEMBERED_MOVES)
             ? &moves[(move_count - 1 - age) % REMEMBERED_MOVES]
             : NULL;
}

static bool continues(const struct move *move, uint32_t region, const struct origin *origin) {
  if (move->region != region || !is_same_load(&move->origin, origin)) return false;
  if (origin->party.site != NOBODY) return move->origin.party.operation == origin->party.operation;
  return nearest_region(move->origin.address) == nearest_region(origin->address);
}

void note_moved(const struct region *region, uint64_t address, uint64_t size,
                struct origin origin) {
  lock_moves();
  struct move *move = move_at(0);
  for (uint64_t age = 1; move && !continues(move, region->number, &origin); age++)
    move = age < MOST_STORED_ORIGINS ? move_at(age) : NULL;
  if (!move) {
    move = &moves[move_count++ % REMEMBERED_MOVES];
    *move = (struct move){region->number, {address, address}, origin};
  }
  move->extent.start = smaller(move->extent.start, address);
  if (address + size > move->extent.end) move->extent.end = address + size;
  unlock_moves();
}

bool find_moved(const struct region *region, uint64_t address, struct origin *origin) {
  lock_moves();
  const struct move *move;
  for (uint64_t age = 0; (move = move_at(age)); age++)
    if (move->region == region->number && move->extent.start <= address &&
        address < move->extent.end)
      break;
  if (move) *origin = move->origin;
  unlock_moves();
  return move;
}
