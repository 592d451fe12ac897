// Runs a workgroup in the baseline tier: its waves' control flow (see bytecode.py), and their turns,
// which follow the rules of scheduler.py. It also times the kernel for tiers.py, and hands a running
// workgroup over to optimised code (see osr.py).
#include "softwave.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum control { POINT, JUMP, UNLESS, SWITCH, BARRIER, YIELD, POLL, SLEEP, END, FAULT };
enum { END_POINT = 1 };
#define ENDED UINT32_MAX
enum { ITERATIONS_PER_TIME_SLICE = 256 };  // of loops that may poll
// For any longer, the thread is taken not to have run.
enum { MOST_NANOSECONDS_PER_WORD = 250 };
// A workgroup's life is cut into windows of a part of the budget. After so many it is long-running.
enum { WINDOWS_PER_BUDGET = 4, WINDOWS_OF_SHORT_GROUP = 2 };

typedef const uint32_t *interpreter(struct group *, uint32_t wave, uint8_t *frame, uint8_t *scratch,
                                    const uint32_t *first);

// What lasts from one time slice of a workgroup to the next.
struct meter {
  int32_t words_left;   // of this tick
  uint32_t shallowest;  // the least depth of a point that a wave has passed in this window
  uint32_t windows;     // that have ended
  bool has_ticked;      // if not, the workgroup may be too short to be worth a hand-over
  int64_t nanoseconds;  // of its life
};

struct frame_header {
  uint32_t point, waits;  // for osr.py; `waits` is for a barrier
  uint32_t next;          // the index of a POINT, or ENDED
  struct meter meter;     // in the first wave's frame
};

_Static_assert(sizeof(struct frame_header) <= 64, "slots follow it");

struct run {
  struct group *group;
  interpreter *interpret;
  const uint32_t *code;
  uint32_t frame_bytes;
  struct budget *budget;  // or NULL
  struct meter *meter;
  uint64_t tick_start;
  int iterations_left;
  bool polled, yielded;  // whether a wave has, in this round
  bool may_leave;
  const struct optimised *successor;  // once the workgroup is to leave for it
};

static sem_t news;

__attribute__((constructor)) static void open_news(void) { sem_init(&news, 0, 0); }

// Returns when a kernel has spent its budget, or has shown a new need for on-stack replacement.
EXPORT void sw_await_hot_kernel(void) { sem_wait(&news); }

// An atomic store, so that a worker that sees the pointer also sees what lies behind it.
EXPORT void sw_tier_up(struct budget *budget, const struct optimised *code) {
  *(code->osr_depth < 0 ? &budget->optimised : &budget->osr) = code;
}

static struct frame_header *header_of(const struct run *run, uint32_t wave) {
  return (struct frame_header *)(run->group->baseline_frames + (size_t)wave * run->frame_bytes);
}

// Time in which several threads ran the kernel counts once.
static void charge(struct budget *budget, uint64_t start, uint64_t now) {
  unsigned long long charged = budget->charged_until;
  do {
    if (charged >= now) return;
  } while (!atomic_compare_exchange_weak(&budget->charged_until, &charged, now));
  int64_t more = now - (charged > start ? charged : start);
  int64_t left = atomic_fetch_sub(&budget->nanoseconds_left, more);
  if (left > 0 && left <= more) sem_post(&news);
}

// A long-running workgroup asks for entries down to the depth at which it has spent a whole window.
static void end_window(struct budget *budget, struct meter *meter) {
  int wanted = meter->shallowest, before = budget->osr_depth;
  meter->shallowest = UINT32_MAX;
  if (++meter->windows <= WINDOWS_OF_SHORT_GROUP) return;
  while (before < wanted && !atomic_compare_exchange_weak(&budget->osr_depth, &before, wanted)) {}
  if (before < wanted) sem_post(&news);
}

// The workgroup and the budget count the same time, so a long one has asked for its entries by the
// end of the budget. Otherwise code that it cannot use would be made first.
static void tick(struct run *run) {
  int64_t words = run->budget->words_per_tick;
  if (run->meter->words_left < 0) words -= run->meter->words_left;
  uint64_t now = sw_clock();
  uint64_t spent = smaller(now - run->tick_start, words * MOST_NANOSECONDS_PER_WORD);
  charge(run->budget, now - spent, now);
  run->meter->nanoseconds += spent;
  run->tick_start = now;
}

// Each wave must be at an entry. One that has yielded in this round must also keep its place behind
// the others, which new code would not know.
static bool can_hand_over(const struct run *run, const struct optimised *osr) {
  for (uint32_t wave = 0; wave < run->group->waves; wave++) {
    uint32_t next = header_of(run, wave)->next;
    if (next != ENDED && (int)run->code[next + 2] > osr->osr_depth) return false;
  }
  return !run->yielded;
}

// Returns whether the workgroup is to leave the baseline tier here.
static bool pass_point(struct run *run, uint32_t depth) {
  struct meter *meter = run->meter;
  if (depth < meter->shallowest) meter->shallowest = depth;
  if (meter->words_left < 0) {
    tick(run);
    if (meter->nanoseconds / (meter->windows + 1) > run->budget->nanoseconds / WINDOWS_PER_BUDGET)
      end_window(run->budget, meter);
    meter->words_left = run->budget->words_per_tick;
    meter->has_ticked = true;
  }
  const struct optimised *osr = run->may_leave && meter->has_ticked ? run->budget->osr : NULL;
  if (osr && (int)depth <= osr->osr_depth && can_hand_over(run, osr)) run->successor = osr;
  return run->successor;
}

static uint32_t switch_target(const uint32_t *op, const uint8_t *frame) {
  uint64_t value = 0;
  memcpy(&value, frame + op[1], op[2]);
  for (uint32_t low = 0, high = op[3]; low < high;) {
    uint32_t middle = (low + high) / 2;
    const uint32_t *row = op + 5 + 3 * middle;
    uint64_t key = row[0] | (uint64_t)row[1] << 32;
    if (key == value) return row[2];
    if (key < value)
      low = middle + 1;
    else
      high = middle;
  }
  return op[4];
}

static bool time_slice_is_over(struct run *run) {
  if (--run->iterations_left > 0) return false;
  // A wave that has yielded stores in the next round, so this one gets time to read first.
  if (run->yielded && run->iterations_left > -ITERATIONS_PER_TIME_SLICE) return false;
  run->iterations_left = ITERATIONS_PER_TIME_SLICE;
  return true;
}

// Runs a wave until it suspends or ends. Returns false if the whole workgroup must leave.
static bool run_wave(struct run *run, uint32_t wave) {
  struct group *group = run->group;
  struct frame_header *header = header_of(run, wave);
  uint8_t *frame = (uint8_t *)header;
  uint8_t *scratch = group->scratch + (size_t)wave * group->wave_size * group->scratch_bytes;
  for (const uint32_t *code = run->code, *op = code + header->next;;) {
    if (*op > FAULT) {
      const uint32_t *first = op;
      op = run->interpret(group, wave, frame, scratch, first);
      if (run->budget) run->meter->words_left -= op - first;
    }
    switch ((enum control)op[0]) {
      case POINT:
        header->next = op - code;
        if (*group->stop || (run->budget && pass_point(run, op[2]))) return false;
        op += 3;
        break;
      case UNLESS:
        op = frame[op[1]] & 1 ? op + 3 : code + op[2];
        break;
      case SWITCH:
        op = code + switch_target(op, frame);
        break;
      case POLL:
        if (time_slice_is_over(run)) goto suspend;
        op = code + op[1];
        break;
      case JUMP:
        op = code + op[1];
        break;
      case BARRIER:
      case YIELD:
      case SLEEP:
      suspend:
        header->next = op[1];
        header->waits = op[0] == BARRIER;
        run->yielded |= op[0] == YIELD;
        run->polled |= op[0] == POLL || op[0] == SLEEP;
        return true;
      case END:
        header->next = ENDED;
        return true;
      case FAULT:
        sw_fault(group, op[1], op[2], wave, 0, op[3] ? *(const uint64_t *)(frame + op[3]) : 0);
    }
  }
}

// Returns whether any wave has yet to end.
static bool release_barrier(const struct run *run) {
  bool remains = false;
  for (uint32_t wave = 0; wave < run->group->waves; wave++) {
    header_of(run, wave)->waits = false;
    remains |= header_of(run, wave)->next != ENDED;
  }
  return remains;
}

static enum outcome run_rounds(struct run *run) {
  struct group *group = run->group;
  do {
    run->polled = run->yielded = false;
    for (uint32_t place = 0; place < group->waves; place++) {
      uint32_t wave = group->command->launch.shuffle ? sw_shuffled_wave(group, place) : place;
      const struct frame_header *header = header_of(run, wave);
      if (header->next != ENDED && !header->waits && !run_wave(run, wave)) return STOPPED;
    }
    if (run->polled) return SPINNING;
  } while (run->yielded || release_barrier(run));
  return FINISHED;
}

// The new code starts all the waves afresh, in frames of its own. If it has entries, each wave then
// reads its old frame.
static enum outcome hand_over(const struct run *run) {
  struct group *group = run->group;
  for (uint32_t wave = 0; wave < group->waves; wave++) {
    struct frame_header *header = header_of(run, wave);
    header->point = header->next == ENDED ? END_POINT : run->code[header->next + 1];
  }
  size_t bytes = (size_t)group->waves * run->successor->frame_bytes;
  if (bytes > group->optimised_frames_bytes) {
    free(group->optimised_frames);
    group->optimised_frames = aligned_alloc(64, bytes);
    group->optimised_frames_bytes = group->optimised_frames ? bytes : 0;
    if (!group->optimised_frames) sw_fault(group, NO_MEMORY, 0, 0, 0, 0);
  }
  group->frames = group->optimised_frames;
  group->baseline_frame_bytes = run->frame_bytes;
  if (run->successor->osr_depth >= 0) group->packable = 1;  // the others have no frames to read
  group->resumed = 0;
  group->run = run->successor->run;
  enum outcome outcome = group->run(group);
  // It may take a loop to poll that is known not to. The launch cannot set a workgroup aside then.
  for (group->resumed = 1; outcome == SPINNING && !group->command->launch.program.may_spin;)
    outcome = *group->stop ? STOPPED : group->run(group);
  return outcome;
}

EXPORT enum outcome sw_run_baseline(struct group *group, interpreter *interpret,
                                    const uint32_t *code, uint32_t frame_bytes) {
  const struct launch *launch = &group->command->launch;
  struct run run = {group, interpret, code, frame_bytes, launch->budget,
                    .iterations_left = ITERATIONS_PER_TIME_SLICE};
  // The optimised code has the probes of the launch's own program, and `run_unwatched` has fewer.
  run.may_leave = run.budget && group->run == launch->program.run;
  run.meter = &header_of(&run, 0)->meter;
  if (!group->resumed) {
    for (uint32_t wave = 0; wave < group->waves; wave++)
      *header_of(&run, wave) = (struct frame_header){0};
    if (run.budget) run.meter->words_left = run.budget->words_per_tick;
    if (run.may_leave && (run.successor = run.budget->optimised)) return hand_over(&run);
  }
  if (run.budget) run.tick_start = sw_clock();
  enum outcome outcome = run_rounds(&run);
  if (run.budget) tick(&run);
  return run.successor ? hand_over(&run) : outcome;
}
