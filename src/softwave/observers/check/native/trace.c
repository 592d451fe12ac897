// Memoises the checks of what is private to a workgroup: LDS, private memory and barriers.
//
// Their outcome depends only on the sequence of probes, with each one's site, wave, lanes and
// addresses, and in most kernels that is the same for every workgroup. So a worker records the
// sequence as a trace, for as long as nothing is found and no stored value is looked at. Its next
// workgroup only compares a hash of each probe's operands with the trace, in the kernel's own code
// (backends/cpu/probes.py). At the first difference, the probes so far are replayed to build the
// shadows that they would have left, and the workgroup goes on from there, recording anew.
//
// Invariant: while a workgroup follows the trace, those shadows are as at its start.
#include "lds.h"

#include <stdlib.h>

enum { MOST_EVENTS = 1 << 18, MOST_WORDS = 1 << 20, ALWAYS_RECORDED_FAILURES = 4 };

struct event {
  probe *function;
  const struct pattern *pattern;
  uint64_t lanes;
  uint32_t site, first_word;  // of its bases or addresses
  uint8_t wave, word_count;
};

static const uint64_t END = END_OF_TRACE;

void begin_trace(struct state *state, uint32_t items, bool is_new_dispatch) {
  struct trace *trace = &state->trace;
  if (is_new_dispatch) trace->failures = 0;
  if (is_new_dispatch || trace->items != items) trace->count = trace->word_count = 0;
  trace->items = items;
  trace->mode = FOLLOWING;
  trace->is_in_probe = false;
  if (trace->count) trace->keys[trace->count] = END;
  state->group->expected = trace->count ? trace->keys : &END;
}

void end_trace(struct state *state) {
  state->trace.failures = state->trace.mode == FOLLOWING ? 0 : state->trace.failures + 1;
}

INLINE uint64_t *words_of(struct group *group, const struct pattern *pattern) {
  return pattern ? group->spare : group->addresses.wide;
}

static __attribute__((noinline)) void replay(struct state *state, uint32_t count) {
  struct trace *trace = &state->trace;
  struct group *group = state->group;
  char operands[offsetof(struct group, bounds) - offsetof(struct group, addresses)];
  bool is_storing = state->storing;
  memcpy(operands, &group->addresses, sizeof operands);
  trace->is_in_probe = true;
  for (const struct event *event = trace->events; event < trace->events + count; event++) {
    memcpy(words_of(group, event->pattern), trace->words + event->first_word,
           8 * event->word_count);
    event->function(group, event->lanes, event->site, event->wave, event->pattern);
  }
  trace->is_in_probe = false;
  state->storing = is_storing;
  memcpy(&group->addresses, operands, sizeof operands);
}

// Returns how many events the workgroup has followed.
static uint32_t depart(struct state *state) {
  uint32_t followed = events_followed(state);
  state->trace.mode = APART;
  state->group->expected = &END;
  state->now = 1;
  for (uint32_t wave = 0; wave < state->wave_count; wave++) state->waves[wave].order.ordered = 1;
  reset_lds(state);
  if (followed) replay(state, followed);
  return followed;
}

void leave_trace(struct state *state) {
  if (state->trace.is_in_probe) return;
  if (state->trace.mode == FOLLOWING) depart(state);
  state->trace.mode = APART;
}

static void *resized(void *block, size_t bytes) {
  if (!(block = realloc(block, bytes))) abort();
  return block;
}

static bool make_room(struct trace *trace, uint32_t words) {
  if (trace->count == MOST_EVENTS || trace->word_count >= MOST_WORDS) return false;
  if (trace->count + 1 >= trace->capacity) {
    trace->capacity = 2 * trace->capacity + 64;
    trace->keys = resized(trace->keys, trace->capacity * sizeof *trace->keys);
    trace->times = resized(trace->times, trace->capacity * sizeof *trace->times);
    trace->events = resized(trace->events, trace->capacity * sizeof *trace->events);
  }
  if (trace->word_count + words >= trace->word_capacity) {
    trace->word_capacity = 2 * trace->word_capacity + 2 * MAX_LANES;
    trace->words = resized(trace->words, trace->word_capacity * sizeof *trace->words);
  }
  return true;
}

// Where workgroups keep differing, ever fewer of them record.
static void depart_and_record(struct state *state) {
  struct trace *trace = &state->trace;
  uint32_t followed = depart(state), failures = trace->failures;
  if (failures > ALWAYS_RECORDED_FAILURES && failures & (failures - 1)) return;
  if (state->index + 1 == state->operation->summary.serials) return;
  if (followed < trace->count) trace->word_count = trace->events[followed].first_word;
  trace->count = followed;
  trace->mode = RECORDING;
}

static __attribute__((noinline)) uint64_t record(PROBE_PARAMETERS, probe *function,
                                                 uint32_t words) {
  struct state *state = *watcher_state(group);
  struct trace *trace = &state->trace;
  if (trace->mode == FOLLOWING) depart_and_record(state);
  if (pattern) words = pattern->runs;
  uint64_t key = group->unexpected;
  if (key == NO_KEY || (trace->mode == RECORDING && !make_room(trace, words))) trace->mode = APART;
  if (trace->mode == APART) return function(group, lanes, site, wave, pattern);

  memcpy(trace->words + trace->word_count, words_of(group, pattern), 8 * words);
  uint64_t reports = reports_by_thread;
  trace->is_in_probe = true;
  trace->is_spoilt = false;
  uint64_t result = function(group, lanes, site, wave, pattern);
  trace->is_in_probe = false;
  if (result || trace->is_spoilt || reports != reports_by_thread) {
    trace->mode = APART;
    return result;
  }
  trace->keys[trace->count] = key;
  trace->times[trace->count] = (struct times){state->now, state->waves[wave].order.ordered};
  trace->events[trace->count++] =
      (struct event){function, pattern, lanes, site, trace->word_count, wave, words};
  trace->word_count += words;
  return 0;
}

EXPORT uint64_t sw_unexpected_probe(PROBE_PARAMETERS, probe *function, uint32_t words) {
  const struct state *state = *watcher_state(group);
  if (state->trace.mode == APART) return function(group, lanes, site, wave, pattern);
  return record(group, lanes, site, wave, pattern, function, words);
}
