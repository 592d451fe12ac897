// A trace-driven, discrete-event simulation of one multiprocessor (a WGP or a CU). simulator.py
// mirrors the structures. Times are in cycles.
//
// Each wave follows a recorded path, a list of indices into the kernel's issue records. A live wave
// is in exactly one place: the heap of sleepers, ordered by time; the queue of one unit of its SIMD,
// where the oldest wave goes first; or its workgroup's barrier. Each register has the time at which
// it is ready (a scoreboard), and each wait counter a ring of the times at which requests complete.
//
// When an instruction issues, the time of its result is known. So a wave looks ahead through its
// waits and dependencies at once, and sleeps until its next instruction can ask for a unit.
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SIMDS = 4, SLOTS = 64, REGISTERS = 640, IN_FLIGHT = 64, READS = 8, WRITES = 3, LEVELS = 5 };
enum unit { NO_UNIT, VALU, TRANSCENDENTAL, MATRIX, SALU, VMEM, LDS_PORT, BRANCH, UNITS };
enum counter { LOADS, STORES, LDS_ACCESSES, SCALAR_LOADS, COUNTERS };
// What serves requests in the order of their arrival. Each CU has its own first cache and fill path.
enum { LDS_BANKS, FIRST_CACHE, FILL_PATH, STAGES = 8 };
enum reason {
  ISSUE, UNIT_BUSY, DEPENDENCY, MEMORY, SCRATCH, ATOMICS, LDS, SCALAR_MEMORY, BARRIER, REASONS
};

struct registers {
  int16_t first, count;
};

// An instruction, with the costs of its mean execution.
struct issue_record {
  int32_t unit, counter, reason, is_barrier, is_fence, has_waits;  // no `counter` is -1
  int32_t waits[COUNTERS];                               // how many requests may remain
  struct registers reads[READS], writes[WRITES];
  double busy, hold, latency;  // until the unit is free, the wave goes on, and the result is there
  double demands[STAGES];
  double reaches[LEVELS], misses_tlb;  // the chance that a request goes as far as each level
};

struct segment {
  double start, end;
  int32_t slot, reason;
};

struct job {
  const struct issue_record *records;
  const int32_t *rows;        // the paths of all waves, as indices of records
  const int32_t *wave_bounds;  // a start and an end in `rows` for each wave
  const int32_t *group_starts;  // in the list of waves, and one more
  int32_t kinds, groups;        // the groups repeat the kinds in turn
  int32_t simds, simds_per_cu, slots_per_simd, most_groups, returns_in_order, segment_room;
  double wave_interval, wave_start, branch_cycles, barrier_cycles, tlb_cycles, level_latencies[LEVELS];
  // Results.
  double *cycles, *executions;  // REASONS for each record, and one for each record
  struct segment *segments;     // of the first SIMD
  int64_t segment_count;
  double end;
};

struct request {
  double done;
  int32_t row;
};

struct wave {
  const int32_t *next, *end;
  double time;
  uint32_t age, group;
  int64_t last_segment;
  uint32_t issued[COUNTERS];
  struct request requests[COUNTERS][IN_FLIGHT];
  float ready[REGISTERS];  // from `epoch`
  double epoch;
};

struct group {
  uint64_t running, waiting;  // masks of slots; the second are at the barrier
  uint32_t resident;
};

struct multiprocessor {
  struct job *job;
  struct wave waves[SLOTS];  // a slot's SIMD is its number modulo SIMDS
  struct group groups[SLOTS];
  uint64_t free_slots, free_groups, queues[SIMDS * UNITS];
  uint32_t queued_units, sleeping, launched, age, next_simd;
  uint8_t heap[SLOTS];
  double unit_free[SIMDS * UNITS], stage_free[2][STAGES], last_return[2], dispatcher_free;
};

#define EACH_BIT(bit, mask) \
  for (uint64_t left_ = (mask), bit; left_ && (bit = __builtin_ctzll(left_), 1); left_ &= left_ - 1)

static inline double later(double a, double b) { return a > b ? a : b; }

static void put_to_sleep(struct multiprocessor *mp, uint32_t slot) {
  uint32_t at = mp->sleeping++;
  double time = mp->waves[slot].time;
  for (; at && mp->waves[mp->heap[(at - 1) / 2]].time > time; at = (at - 1) / 2)
    mp->heap[at] = mp->heap[(at - 1) / 2];
  mp->heap[at] = slot;
}

static uint32_t wake_earliest(struct multiprocessor *mp) {
  uint32_t first = mp->heap[0], moved = mp->heap[--mp->sleeping], at = 0;
  const struct wave *waves = mp->waves;
  for (uint32_t child; (child = 2 * at + 1) < mp->sleeping; at = child) {
    child += child + 1 < mp->sleeping &&
             waves[mp->heap[child + 1]].time < waves[mp->heap[child]].time;
    if (waves[mp->heap[child]].time >= waves[moved].time) break;
    mp->heap[at] = mp->heap[child];
  }
  mp->heap[at] = moved;
  return first;
}

// Moves a wave's time on, and blames an instruction.
static inline void pass(struct multiprocessor *mp, uint32_t slot, double until, int32_t row, int32_t reason) {
  struct wave *wave = &mp->waves[slot];
  struct job *job = mp->job;
  if (until <= wave->time) return;
  job->cycles[row * REASONS + reason] += until - wave->time;
  if (slot % SIMDS == 0 && job->segment_count < job->segment_room) {
    if (wave->last_segment < 0 || job->segments[wave->last_segment].reason != reason) {
      wave->last_segment = job->segment_count++;
      job->segments[wave->last_segment] = (struct segment){wave->time, until, slot / SIMDS, reason};
    }
    job->segments[wave->last_segment].end = until;
  }
  wave->time = until;
}

static inline void await(struct multiprocessor *mp, uint32_t slot, uint32_t counter, uint32_t remaining) {
  const struct wave *wave = &mp->waves[slot];
  if (remaining >= wave->issued[counter] || remaining >= IN_FLIGHT) return;
  struct request last = wave->requests[counter][(wave->issued[counter] - 1 - remaining) % IN_FLIGHT];
  pass(mp, slot, last.done, last.row, mp->job->records[last.row].reason);
}

// Leaves the wave asleep, or at a barrier.
static void look_ahead(struct multiprocessor *mp, uint32_t slot) {
  struct wave *wave = &mp->waves[slot];
  for (; wave->next < wave->end; wave->next++) {
    int32_t row = *wave->next;
    const struct issue_record *inst = &mp->job->records[row];
    for (uint32_t counter = 0; inst->has_waits && counter < COUNTERS; counter++)
      await(mp, slot, counter, inst->waits[counter]);
    if (inst->unit != NO_UNIT) {
      float ready = 0;
      for (const struct registers *read = inst->reads; read < inst->reads + READS && read->count; read++)
        for (int32_t at = read->first; at < read->first + read->count; at++)
          ready = wave->ready[at] > ready ? wave->ready[at] : ready;
      pass(mp, slot, wave->epoch + ready, row, DEPENDENCY);
      if (inst->counter >= 0) await(mp, slot, inst->counter, IN_FLIGHT - 2);
      return put_to_sleep(mp, slot);
    }
    mp->job->executions[row]++;
    pass(mp, slot, wave->time + inst->hold, row, ISSUE);
    if (inst->is_barrier) {
      mp->groups[wave->group].waiting |= 1ull << slot;
      return;
    }
  }
  for (uint32_t counter = 0; counter < COUNTERS; counter++) await(mp, slot, counter, 0);
  mp->groups[wave->group].running &= ~(1ull << slot);
  put_to_sleep(mp, slot);
}

static void go_on(struct multiprocessor *mp, uint32_t slot) {
  struct group *group = &mp->groups[mp->waves[slot].group];
  look_ahead(mp, slot);
  while (group->waiting && group->waiting == group->running) {
    double release = mp->waves[slot].next == mp->waves[slot].end ? mp->waves[slot].time : 0;
    uint64_t released = group->waiting;
    EACH_BIT(other, released) release = later(release, mp->waves[other].time);
    group->waiting = 0;
    EACH_BIT(other, released) {
      pass(mp, other, release + mp->job->barrier_cycles, *mp->waves[other].next++, BARRIER);
      look_ahead(mp, other);
    }
  }
}

// Spreads an instruction's executions evenly over [0, 1), with no chance involved.
static inline double draw(const struct job *job, int32_t row, double stride) {
  double value = job->executions[row] * stride + row * 0.7548776662466927;
  return value - (int64_t)value;
}

static void request(struct multiprocessor *mp, uint32_t slot, int32_t row, double now) {
  const struct job *job = mp->job;
  const struct issue_record *inst = &job->records[row];
  struct wave *wave = &mp->waves[slot];
  uint32_t cu = slot % SIMDS / job->simds_per_cu;
  double done = now;
  for (uint32_t stage = 0; stage < STAGES; stage++) {
    if (!inst->demands[stage]) continue;
    double *free = &mp->stage_free[stage == FIRST_CACHE || stage == FILL_PATH ? cu : 0][stage];
    now = later(now, *free);
    done = later(done, *free = now + inst->demands[stage]);
  }
  done += inst->latency;
  double depth = draw(job, row, 0.6180339887498949);
  for (uint32_t level = 0; level < LEVELS; level++)
    if (depth < inst->reaches[level]) done += job->level_latencies[level];
  if (inst->misses_tlb && draw(job, row, 0.4142135623730951) < inst->misses_tlb) done += job->tlb_cycles;
  if (job->returns_in_order && inst->demands[FIRST_CACHE] && (inst->counter == LOADS || inst->is_fence))
    done = mp->last_return[cu] = later(done, mp->last_return[cu]);

  struct request *requests = wave->requests[inst->counter], own = {done, row};
  uint32_t count = wave->issued[inst->counter]++;
  if (count && requests[(count - 1) % IN_FLIGHT].done > done) own = requests[(count - 1) % IN_FLIGHT];
  requests[count % IN_FLIGHT] = own;
}

// The oldest wave that wants the unit gets it.
static void issue(struct multiprocessor *mp, uint32_t unit, double now) {
  uint32_t slot = __builtin_ctzll(mp->queues[unit]);
  EACH_BIT(other, mp->queues[unit]) if (mp->waves[other].age < mp->waves[slot].age) slot = other;
  if (!(mp->queues[unit] &= ~(1ull << slot))) mp->queued_units &= ~(1u << unit);

  struct wave *wave = &mp->waves[slot];
  int32_t row = *wave->next++;
  const struct issue_record *inst = &mp->job->records[row];
  mp->job->executions[row]++;
  mp->unit_free[unit] = now + inst->busy;
  pass(mp, slot, now, row, UNIT_BUSY);
  if (inst->counter >= 0) request(mp, slot, row, now);
  if (now - wave->epoch > 1 << 18) {  // so that floats stay exact enough
    for (uint32_t at = 0; at < REGISTERS; at++) wave->ready[at] -= now - wave->epoch;
    wave->epoch = now;
  }
  for (const struct registers *write = inst->writes; write < inst->writes + WRITES && write->count; write++)
    for (int32_t at = write->first; at < write->first + write->count; at++)
      wave->ready[at] = now + inst->latency - wave->epoch;
  bool jumps = inst->unit == BRANCH && wave->next < wave->end && *wave->next != row + 1;
  pass(mp, slot, now + inst->hold + jumps * mp->job->branch_cycles, row, ISSUE);
  go_on(mp, slot);
}

// The SIMD with the most room; of equals, the next in turn.
static uint32_t take_slot(struct multiprocessor *mp) {
  uint64_t best = 0;
  for (uint32_t turn = 0, first = mp->next_simd; turn < (uint32_t)mp->job->simds; turn++) {
    uint32_t simd = (first + turn) % mp->job->simds;
    uint64_t room = mp->free_slots & 0x1111111111111111 << simd;
    if (__builtin_popcountll(room) > __builtin_popcountll(best)) best = room, mp->next_simd = simd + 1;
  }
  mp->free_slots &= ~(best & -best);
  return __builtin_ctzll(best);
}

static void launch_groups(struct multiprocessor *mp, double now) {
  const struct job *job = mp->job;
  for (; mp->launched < (uint32_t)job->groups && mp->free_groups; mp->launched++) {
    const int32_t *kind = &job->group_starts[mp->launched % job->kinds];
    uint32_t count = kind[1] - kind[0], number = __builtin_ctzll(mp->free_groups), slots[SLOTS];
    if (count > (uint32_t)__builtin_popcountll(mp->free_slots)) return;
    struct group *group = &mp->groups[number];
    mp->free_groups &= ~(1ull << number);
    *group = (struct group){.resident = count};
    mp->dispatcher_free = later(mp->dispatcher_free, now);
    for (uint32_t n = 0; n < count; n++) {
      struct wave *wave = &mp->waves[slots[n] = take_slot(mp)];
      const int32_t *bounds = &job->wave_bounds[2 * (kind[0] + n)];
      group->running |= 1ull << slots[n];
      wave->next = job->rows + bounds[0];
      wave->end = job->rows + bounds[1];
      mp->dispatcher_free += job->wave_interval;
      wave->time = wave->epoch = mp->dispatcher_free + job->wave_start;
      wave->age = mp->age++;
      wave->group = number;
      wave->last_segment = -1;
      memset(wave->issued, 0, sizeof wave->issued);
      memset(wave->ready, 0, sizeof wave->ready);
    }
    for (uint32_t n = 0; n < count; n++) go_on(mp, slots[n]);
  }
}

static void wake(struct multiprocessor *mp, uint32_t slot, double now) {
  const struct wave *wave = &mp->waves[slot];
  if (wave->next < wave->end) {
    uint32_t unit = slot % SIMDS * UNITS + mp->job->records[*wave->next].unit;
    mp->queues[unit] |= 1ull << slot;
    mp->queued_units |= 1u << unit;
    mp->unit_free[unit] = later(mp->unit_free[unit], now);
    return;
  }
  mp->free_slots |= 1ull << slot;
  if (!--mp->groups[wave->group].resident) mp->free_groups |= 1ull << wave->group;
  launch_groups(mp, now);
}

// False if there is no memory.
__attribute__((visibility("default"))) bool sw_simulate(struct job *job) {
  struct multiprocessor *mp = calloc(1, sizeof *mp);
  if (!mp) return false;
  mp->job = job;
  mp->free_groups = UINT64_MAX >> (SLOTS - job->most_groups);
  for (int32_t slot = 0; slot < SIMDS * job->slots_per_simd; slot++)
    mp->free_slots |= (uint64_t)(slot % SIMDS < job->simds) << slot;
  launch_groups(mp, 0);
  while (mp->sleeping || mp->queued_units) {
    double now = mp->sleeping ? mp->waves[mp->heap[0]].time : INFINITY;
    EACH_BIT(unit, mp->queued_units) now = mp->unit_free[unit] < now ? mp->unit_free[unit] : now;
    while (mp->sleeping && mp->waves[mp->heap[0]].time <= now) wake(mp, wake_earliest(mp), now);
    EACH_BIT(unit, mp->queued_units) if (mp->unit_free[unit] <= now) issue(mp, unit, now);
    job->end = now;
  }
  free(mp);
  return true;
}
