// Gives a workgroup its memory and runs it. The memory is one mapping, which its worker reuses:
//
//   struct group (one page) | margin | LDS | margin | the waves' frames | the waves' scratch
//
// The margins, and the part of LDS beyond what the launch was granted, always hold zeros.
#include "probes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

_Static_assert(offsetof(struct group, addresses) == 256, "vector accesses need it aligned");

enum { LDS_START = PAGE_BYTES + LDS_MARGIN };
// A spinning group keeps its thread for this many rounds of its waves.
enum { ROUNDS_PER_TIME_SLICE = 4 };

_Static_assert(sizeof(struct group) <= PAGE_BYTES, "the group's memory follows its first page");

static uint32_t waves_of(const uint32_t size[3], uint32_t wave_size) {
  return (size[0] * size[1] * size[2] + wave_size - 1) >> __builtin_ctz(wave_size);
}

static void unmap_group(struct group *group) {
  free(group->optimised_frames);
  munmap(group, group->mapped_bytes);
}

struct group *open_group(struct command *command, struct group **free_groups) {
  const struct launch *launch = &command->launch;
  const struct program *program = &launch->program;
  size_t waves = waves_of(launch->block, program->wave_size);
  size_t frames = waves * program->frame_bytes;
  size_t lds_pages = divide_up(command->queue->device->lds_capacity, PAGE_BYTES);
  size_t frames_start = LDS_START + lds_pages * PAGE_BYTES + LDS_MARGIN;
  size_t bytes = frames_start + frames + waves * program->wave_size * launch->scratch_bytes;
  bytes += sizeof(uint32_t[MAX_LANES]);  // a helper reads a whole row from a sub-wave's first lane

  struct group *group = *free_groups;
  if (group) *free_groups = group->next;
  if (!group || group->mapped_bytes < bytes) {
    if (group) unmap_group(group);
    group = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                 -1, 0);
    if (group == MAP_FAILED) return NULL;
    group->mapped_bytes = bytes;
    // A masked load that overlaps an absent page is very slow, and never makes it present.
    for (size_t at = PAGE_BYTES; at < frames_start; at += PAGE_BYTES)
      (void)((volatile uint8_t *)group)[at];
  }
  group->lds = (uint8_t *)group + LDS_START;
  if (launch->lds_bytes < group->lds_bytes)
    memset(group->lds + launch->lds_bytes, 0, group->lds_bytes - launch->lds_bytes);
  group->lds_bytes = launch->lds_bytes;
  group->frames = group->baseline_frames = (uint8_t *)group + frames_start;
  group->scratch = group->frames + frames;
  group->scratch_bytes = launch->scratch_bytes;
  group->launch = command->launch_block;
  group->image = launch->image;
  group->pages = page_tables[command->queue->device->index];
  group->stop = &command->queue->device->stop;
  group->wave_size = program->wave_size;
  group->command = command;
  uint64_t withdrawals = page_withdrawals;
  for (int index = 0; index < CACHED_BOUNDS; index++) {
    if (group->withdrawals != withdrawals)
      group->bounds[index] = (struct bounds){.start = (uint64_t)group->spare};
    group->bounds[index].misses = 0;
  }
  group->withdrawals = withdrawals;
  return group;
}

void release_groups(struct group *group) {
  while (group) {
    struct group *next = group->next;
    unmap_group(group);
    group = next;
  }
}

static enum outcome run_time_slice(struct group *group) {
  enum outcome outcome = SPINNING;
  for (int round = 0; round < ROUNDS_PER_TIME_SLICE && outcome == SPINNING; round++) {
    if (*group->stop) return STOPPED;
    outcome = group->run(group);
    group->resumed = 1;
  }
  return outcome;
}

static enum outcome after_time_slice(struct group *group, enum outcome outcome) {
  if (outcome == SPINNING) return outcome;
  for (struct watcher *each = group->command->launch.watcher; each; each = each->next)
    each->end_group(each, group);
  return outcome;
}

static enum outcome run_in_order(struct group *group, uint64_t first, uint64_t count) {
  const struct launch *launch = &group->command->launch;
  uint32_t counts[3];
  uint64_t place = first;
  for (int axis = 0; axis < 3; axis++) {
    counts[axis] = divide_up(launch->grid[axis], launch->block[axis]);
    group->id[axis] = first % counts[axis];
    first /= counts[axis];
  }
  uint32_t threads = launch->block[0] * launch->block[1] * launch->block[2];
  bool may_pack = threads < PACKED_LANES && !launch->shuffle && !launch->watcher;
  uint32_t most_packed = may_pack ? PACKED_LANES / threads : 1;
  for (;;) {
    if (launch->shuffle) shuffle_group(group, place++);
    for (int axis = 0; axis < 3; axis++) {
      uint32_t block = launch->block[axis];
      group->size[axis] = smaller(block, launch->grid[axis] - group->id[axis] * block);
    }
    group->waves = waves_of(group->size, group->wave_size);
    group->packable = smaller(smaller(most_packed, count), counts[0] - group->id[0]);
    group->packed = 1;
    group->resumed = 0;
    memset(group->states, 0, sizeof group->states);
    bool watched = true, skipped = false;
    for (struct watcher *each = launch->watcher; each; each = each->next)
      if (!each->begin_group(each, group)) {
        watched = false;
        skipped |= each->skips;
      }
    group->run = !watched && launch->run_unwatched ? launch->run_unwatched : launch->program.run;
    enum outcome outcome = after_time_slice(group, skipped ? FINISHED : run_time_slice(group));
    if (outcome != FINISHED || !(count -= group->packed)) return outcome;
    group->id[0] += group->packed - 1;
    for (int axis = 0; axis < 3 && ++group->id[axis] == counts[axis]; axis++) group->id[axis] = 0;
  }
}

// A kernel that may spin is given one group at a time.
enum outcome run_groups(struct group *group, uint64_t first, uint64_t count) {
  pthread_rwlock_rdlock(&remapping_lock);
  enum outcome outcome;
  if (_setjmp(group->escape))
    outcome = after_time_slice(group, STOPPED);
  else
    outcome = run_in_order(group, first, count);
  pthread_rwlock_unlock(&remapping_lock);
  return outcome;
}

enum outcome resume_group(struct group *group) {
  pthread_rwlock_rdlock(&remapping_lock);
  enum outcome outcome;
  if (_setjmp(group->escape))
    outcome = after_time_slice(group, STOPPED);
  else
    outcome = after_time_slice(group, run_time_slice(group));
  pthread_rwlock_unlock(&remapping_lock);
  return outcome;
}

EXPORT _Noreturn void sw_fault(struct group *group, uint32_t kind, uint32_t pc, uint32_t wave,
                               uint32_t lane, uint64_t address) {
  lane += group->first_lane;
  if (group->compacted) {
    while (lane--) group->compacted &= group->compacted - 1;
    lane = __builtin_ctzll(group->compacted);
  }
  group->first_lane = group->compacted = 0;
  if (group->packed > 1) {
    uint32_t threads = group->size[0] * group->size[1] * group->size[2];
    group->id[0] += lane / threads;
    lane %= threads;
  }
  const struct fault fault = {address, kind, group->command->launch.program.kernel, pc, wave, lane,
                              {group->id[0], group->id[1], group->id[2]}};
  pthread_mutex_lock(&schedule_lock);
  record_fault(group->command->queue->device, &fault);
  pthread_mutex_unlock(&schedule_lock);
  _longjmp(group->escape, 1);
}
