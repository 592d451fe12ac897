// Watches a dispatch from its first workgroup to its last, and appends the result to a log.
#include "profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A report shows only a kernel's first few distinct results in detail.
enum { RESULTS_WITH_EXAMPLES = 64, LEAST_WAVE_LIMIT = 64 };

static void begin_dispatch(struct watcher *watcher, const struct command *command) {
  struct watch *watch = (struct watch *)watcher;
  const struct launch *launch = &command->launch;
  const struct request *request = &watch->request;
  watch->groups = command->pieces;
  watch->wave_size = launch->program.wave_size;
  watch->scratch_bytes = launch->scratch_bytes;
  for (int axis = 0; axis < 2; axis++)
    watch->grid[axis] = divide_up(launch->grid[axis], launch->block[axis]);

  watch->group_waves = divide_up(launch->block[0] * launch->block[1] * launch->block[2], watch->wave_size);
  uint64_t multiprocessors = request->code->chip->compute_units / request->cus_per_multiprocessor;
  watch->resident_groups =
      larger(smaller(watch->groups, multiprocessors * request->groups_per_multiprocessor), 1);

  // The limit is raised until it holds the start of every wave that is resident at first.
  uint64_t waves = watch->resident_groups * watch->group_waves;
  watch->wave_limit = larger(request->trace_limit / waves, LEAST_WAVE_LIMIT);
  watch->long_wave_limit = larger(request->long_trace_limit / waves, watch->wave_limit);
  watch->request.trace_limit = watch->wave_limit * waves * 9 / 8;
  watch->window = smaller(smaller(watch->groups, request->first_groups), request->trace_limit / 8);
  watch->traces = calloc(watch->window, sizeof *watch->traces);
  if (!watch->traces) watch->window = 0, watch->failed = true;
  begin_sampling(watch, launch->program.may_spin);
}

static struct tally *tally_of(struct watch *watch, const struct group *group, uint64_t weight) {
  for (struct tally *tally = watch->tallies; tally; tally = tally->next)
    if (tally->owner == group && tally->weight == weight) return tally;
  const struct code *code = watch->request.code;
  struct tally *tally = calloc(1, sizeof *tally + code->region_count * sizeof *tally->regions +
                                      code->site_count * sizeof *tally->counts +
                                      code->site_count * sizeof *tally->examples + 64);
  if (!tally) {  // probes cannot run without one
    fputs("softwave: the host has no memory left for the profiler's counters\n", stderr);
    _Exit(1);
  }
  tally->owner = group;
  tally->weight = weight;
  tally->watch = watch;
  tally->sites = code->sites;
  tally->region_lengths = code->region_lengths;
  tally->chip = code->chip;
  tally->regions = (void *)(tally + 1);
  tally->counts = (void *)(tally->regions + code->region_count);
  tally->examples = (void *)(tally->counts + code->site_count);
  tally->next = watch->tallies;
  while (!atomic_compare_exchange_weak(&watch->tallies, &tally->next, tally)) {}
  return tally;
}

static bool begin_group(struct watcher *watcher, struct group *group) {
  struct watch *watch = (struct watch *)watcher;
  uint64_t row = (uint64_t)group->id[2] * watch->grid[1] + group->id[1];
  uint64_t index = row * watch->grid[0] + group->id[0], weight = weight_of(watch, index, group->stop);
  struct tally *tally = *watcher_state(group) = weight ? tally_of(watch, group, weight) : NULL;
  if (!tally) return false;
  tally->workspace = this_threads_workspace();
  tally->groups++;
  tally->group = index;
  tally->tracing = tally->group < watch->window;
  int place = path_place_of(watch, index);
  tally->paths = place < 0 ? NULL : calloc(group->waves, sizeof *tally->paths);
  if (place >= 0) watch->paths[place] = (struct group_paths){tally->paths, group->waves};
  for (uint32_t wave = 0; wave < group->waves; wave++) {
    tally->last_lanes[wave] = tally->instructions[wave] = 0;
    if (!tally->tracing) continue;
    tally->traces[wave].count = 0;
    memset(tally->traces[wave].sites_seen, 0, sizeof tally->traces[wave].sites_seen);
  }
  return true;
}

// Dropping from the end whatever cannot fit leaves the same window in whichever order groups end.
static void keep_trace(struct watch *watch, const struct tally *tally, uint32_t waves) {
  uint64_t events = 0, cost = 0;
  for (uint32_t wave = 0; wave < waves; wave++) {
    events += tally->traces[wave].count;
    cost += smaller(tally->traces[wave].count, watch->wave_limit);
  }
  struct trace *trace = malloc(sizeof *trace + events * sizeof *trace->events);
  if (!trace) {
    watch->failed = true;
    return;
  }
  trace->cost = larger(cost, 8);
  trace->waves = waves;
  for (uint32_t wave = 0, end = 0; wave < waves; trace->ends[wave++] = end) {
    const struct wave_trace *own = &tally->traces[wave];
    if (own->count) memcpy(&trace->events[end], own->events, own->count * sizeof *own->events);
    end += own->count;
  }

  pthread_mutex_lock(&watch->lock);
  if (tally->group < watch->window) {
    watch->traces[tally->group] = trace;
    watch->traced_cost += trace->cost;
  } else {
    free(trace);
  }
  uint64_t window = watch->window;
  while (watch->traced_cost > watch->request.trace_limit && window > 1) {
    struct trace *dropped = watch->traces[--window];
    if (dropped) watch->traced_cost -= dropped->cost;
    free(dropped);
  }
  watch->window = window;
  pthread_mutex_unlock(&watch->lock);
}

static void add_words(void *sum, const void *part, size_t bytes, uint64_t weight) {
  for (size_t word = 0; word < bytes / sizeof(uint64_t); word++)
    ((uint64_t *)sum)[word] += ((const uint64_t *)part)[word] * weight;
}

// In the log, a dispatch has its number, the sizes of its spans and of its result, and then those.
// An empty result repeats the last one of the same code.
static void write_result(struct watch *watch, struct result *result, size_t bytes,
                         size_t example_bytes, struct span *spans, uint32_t span_count) {
  struct code *code = watch->request.code;
  bool same = code->last_bytes == bytes && !memcmp(code->last_result, result, bytes);
  free(code->last_result);
  code->last_result = (uint64_t *)result;
  code->last_bytes = bytes;
  if (!same && code->results_written++ < RESULTS_WITH_EXAMPLES) bytes += example_bytes;
  uint64_t header[] = {watch->request.number, span_count * sizeof *spans, same ? 0 : bytes};
  struct iovec parts[] = {{header, sizeof header}, {spans, header[1]}, {result, header[2]}};
  for (int index = 0; index < 2; index++)
    if (code->chip->results[index]) append_parts(code->chip->results[index], parts, 3);
}

static void conclude(struct watch *watch, bool complete) {
  const struct code *code = watch->request.code;
  size_t sites = code->site_count, region_bytes = code->region_count * sizeof(struct region_counts);
  size_t path_words = divide_up(write_paths(watch, NULL), 2);
  size_t bytes = sizeof(struct result) + region_bytes + path_words * sizeof(uint64_t) +
                 sites * (sizeof(struct site_counts) + PLACES * sizeof(struct traffic));
  struct result *result = calloc(1, bytes + sites * sizeof(struct example));
  if (!result) return;
  struct site_counts *counts = (void *)((char *)result->rest + region_bytes);
  struct traffic *traffic = (void *)(counts + sites);
  uint64_t *paths = (void *)(traffic + sites * PLACES);
  struct example *examples = (void *)(paths + path_words);
  result->path_words = path_words;
  write_paths(watch, (int32_t *)paths);

  for (const struct tally *tally = watch->tallies; tally; tally = tally->next) {
    add_words(result->rest, tally->regions, region_bytes + sites * sizeof *counts, tally->weight);
    result->counted_groups += tally->groups;
    result->longest_wave = larger(result->longest_wave, tally->longest_wave);
    for (size_t site = 0; site < sites; site++) {
      const struct example *own = &tally->examples[site], *best = &examples[site];
      if (own->weight > best->weight || (own->weight == best->weight && own->order < best->order))
        examples[site] = *own;
    }
  }
  struct span spans[MOST_SPANS];
  uint32_t span_count = measure_footprint(watch, result, spans);
  for (int swaps = 0; swaps < 2; swaps++) result->busiest_address[swaps] = busiest_address(watch, swaps);
  result->executed_all = !watch->watcher.skips || result->counted_groups == watch->groups;
  pthread_mutex_lock(&code->chip->lock);
  result->complete = complete && !watch->failed && model_caches(watch, result, counts, traffic);
  write_result(watch, result, bytes, sites * sizeof *examples, spans, span_count);
  pthread_mutex_unlock(&code->chip->lock);
}

// The last group runs the model, so that the scheduler's lock is not held meanwhile.
static void end_group(struct watcher *watcher, struct group *group) {
  struct watch *watch = (struct watch *)watcher;
  struct tally *tally = *watcher_state(group);
  if (*group->stop) return;
  if (tally) {
    uint64_t instructions = 0;
    for (uint32_t wave = 0; wave < group->waves; wave++) {
      instructions += tally->instructions[wave];
      tally->longest_wave = larger(tally->longest_wave, tally->instructions[wave]);
    }
    if (tally->tracing) keep_trace(watch, tally, group->waves);
    if (!tally->group) learn_from_first_group(watch, instructions);
  }
  if (++watch->ended == watch->groups) conclude(watch, true);
}

static void end_dispatch(struct watcher *watcher, const struct command *command) {
  struct watch *watch = (struct watch *)watcher;
  if (watch->ended < watch->groups) conclude(watch, false);
  for (struct tally *tally = watch->tallies, *next; tally; tally = next) {
    next = tally->next;
    for (uint32_t wave = 0; wave < MAX_WAVES; wave++) free(tally->traces[wave].events);
    free(tally->contention);
    free(tally);
  }
  free_paths(watch);
  for (uint64_t group = 0; group < watch->window; group++) free(watch->traces[group]);
  free(watch->traces);
  for (uint64_t n = 0; n < watch->request.allocation_count; n++) free(watch->allocations[n].uses);
  free(watch);
}

// It frees itself when its dispatch ends. NULL if there is no memory.
EXPORT struct watch *sw_profile_watch(const struct request *request) {
  size_t table_bytes = request->allocation_count * sizeof(struct allocation);
  struct watch *watch = aligned_alloc(64, divide_up(sizeof *watch + table_bytes, 64) * 64);
  if (!watch) return NULL;
  *watch = (struct watch){.watcher = {begin_dispatch, begin_group, end_group, end_dispatch,
                                      request->skips, request->one_thread},
                          .request = *request,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
  for (uint64_t n = 0; n < request->allocation_count; n++)
    watch->allocations[n] = (struct allocation){request->allocations[n].start, request->allocations[n].end,
                                                .first_line = UINT64_MAX};
  return watch;
}
