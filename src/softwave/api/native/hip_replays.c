// The calls of libamdhip64 that C can replay, as abi/native/replays.h describes. Each receives its
// entry point's parameters as words, and returns whether it has succeeded. api/hip/replays.py
// prepares what they find.
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "replays.h"

enum { PAGE_BYTES = 4096, MSYNC_ASYNC = 1 };
enum { EXTRA_BUFFER = 1, EXTRA_SIZE = 2, EXTRA_END = 3 };

// As `Thread.succeeded`. The coarse clock lags by less than a hundredth of a second.
static bool succeed(struct caller *caller) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  caller->returned_at = now.tv_sec * 1000000000LL + now.tv_nsec;
  caller->last_status = 0;
  if (MAJOR < 7) caller->last_error = 0;
  return true;
}

static void miss(struct caller *caller, const struct key *key) {
  caller->key = *key;
  caller->handover.has_missed = true;
}

static struct replay *enter(struct caller *caller, const struct key *key) {
  struct replay *replay = softwave_enter(key, NULL);
  if (!replay) miss(caller, key);
  return replay;
}

// Enters the replay of a call that all of its arguments decide.
static struct replay *enter_exact(struct caller *caller, const struct entry *entry,
                                  const uint64_t *words, size_t count) {
  if (count > MOST_KEY_WORDS) return NULL;
  struct key key = {(uintptr_t)entry, caller->device};
  memcpy(key.words, words, count * sizeof *words);
  return enter(caller, &key);
}

static void *subject_of(const struct replay *replay) {
  return ITEMS(struct guard, replay, guards)[0].lease;
}

static bool replay_get_last_error(struct caller *caller, const struct entry *entry,
                                  const uint64_t *words, size_t count) {
  return !caller->last_error;
}

static bool replay_peek_at_last_error(struct caller *caller, const struct entry *entry,
                                      const uint64_t *words, size_t count) {
  return !caller->last_error && !caller->last_status;
}

static bool replay_get_device(struct caller *caller, const struct entry *entry,
                              const uint64_t *words, size_t count) {
  if (!words[0]) return false;
  memcpy((void *)words[0], &caller->device, sizeof(int));
  return succeed(caller);
}

static bool replay_nothing(struct caller *caller, const struct entry *entry, const uint64_t *words,
                           size_t count) {
  struct replay *replay = enter_exact(caller, entry, words, count);
  if (replay) softwave_leave(replay);
  return replay && succeed(caller);
}

// Streams.

static uint64_t commands_of(const struct stream *stream) {
  return stream->submitted + stream->replayed;
}

static bool begin_submitting(struct stream *stream) {
  return enter_guard((struct guard){&stream->order, stream->permit});
}

static void end_submitting(struct stream *stream) { stream->order.users--; }

static bool counted(struct stream *stream, bool was_queued) {
  if (was_queued) stream->replayed++;
  return was_queued;
}

static bool await_stream(struct stream *stream) {
  uint64_t commands = commands_of(stream);
  if (stream->awaited == commands) return true;
  if (!stream->operations->await_queue(stream->queue)) return false;
  stream->awaited = commands;
  return true;
}

static bool is_idle(struct stream *stream) {
  return stream->awaited == commands_of(stream) || stream->operations->is_idle(stream->queue);
}

enum answer { YES, NO, ONE_HAS_GONE };

static enum answer for_all_streams(const struct replay *replay, bool (*test)(struct stream *)) {
  for (uint32_t index = 0; index < replay->streams.count; index++) {
    struct guard guard = ITEMS(struct guard, replay, streams)[index];
    if (!enter_guard(guard)) return ONE_HAS_GONE;
    bool passes = test((struct stream *)guard.lease);
    leave_guard(guard);
    if (!passes) return NO;
  }
  return YES;
}

static bool wait_and_leave(struct caller *caller, struct replay *replay) {
  if (!replay) return false;
  bool has_waited = for_all_streams(replay, await_stream) == YES;
  softwave_leave(replay);
  return has_waited && !softwave_sees_fault(caller) && succeed(caller);
}

static bool replay_wait_for_stream(struct caller *caller, const struct entry *entry,
                                   const uint64_t *words, size_t count) {
  return wait_and_leave(caller, enter_exact(caller, entry, words, count));
}

static bool replay_wait_for_device(struct caller *caller, const struct entry *entry,
                                   const uint64_t *words, size_t count) {
  return wait_and_leave(caller, enter(caller, &(struct key){DEVICE_WAIT, caller->device}));
}

// Begins to submit to a handle's stream, if that is the current device's and has a permit.
static struct replay *enter_stream(struct caller *caller, const struct entry *entry,
                                   uint64_t handle) {
  struct key key = {STREAM, caller->device, {handle, entry->per_thread}};
  struct replay *replay = softwave_enter(&key, NULL);
  if (!replay) {
    caller->stream_key = key;
    caller->handover.lacks_stream = true;
    return NULL;
  }
  if (begin_submitting(subject_of(replay))) return replay;
  softwave_leave(replay);
  return NULL;
}

static void leave_stream(struct replay *replay) {
  end_submitting(subject_of(replay));
  softwave_leave(replay);
}

// Events.

static struct replay *enter_event(uint64_t handle) {
  return softwave_enter(&(struct key){EVENT, 0, {handle}}, NULL);
}

// The caller has begun to submit.
static bool record_event(struct stream *stream, uint64_t handle) {
  struct replay *replay = enter_event(handle);
  if (!replay) return false;
  struct event *event = subject_of(replay);
  struct event_record record = {NULL, stream->identity, commands_of(stream)};
  if (event->device == stream->device) record.marker = stream->operations->mark(stream->queue);
  if (record.marker) softwave_set_record(event, record);
  softwave_leave(replay);
  return counted(stream, record.marker);
}

static bool replay_record_event(struct caller *caller, const struct entry *entry,
                                const uint64_t *words, size_t count) {
  struct replay *stream = enter_stream(caller, entry, words[1]);
  if (!stream) return false;
  bool is_recorded = record_event(subject_of(stream), words[0]);
  leave_stream(stream);
  return is_recorded && succeed(caller);
}

// An event's latest record, which has a marker only if C has made it.
struct point {
  void *marker;
  const struct operations *operations;
  uint64_t device;
  bool has_timing;
};

static struct point find_point(uint64_t handle) {
  struct replay *replay = enter_event(handle);
  if (!replay) return (struct point){0};
  struct event *event = subject_of(replay);
  struct point point = {softwave_recorded_marker(event), event->operations, event->device,
                        event->has_timing};
  softwave_leave(replay);
  return point;
}

static void drop_point(struct point point) {
  if (point.marker) point.operations->release(point.marker);
}

static bool replay_wait_for_event(struct caller *caller, const struct entry *entry,
                                  const uint64_t *words, size_t count) {
  struct replay *replay = enter(caller, &(struct key){EVENT_WAIT});
  if (!replay) return false;
  softwave_leave(replay);
  struct point point = find_point(words[0]);
  bool is_reached = point.marker && point.operations->await_marker(point.marker);
  drop_point(point);
  return is_reached && !softwave_sees_fault(caller) && succeed(caller);
}

static bool replay_elapsed_time(struct caller *caller, const struct entry *entry,
                                const uint64_t *words, size_t count) {
  struct point start = find_point(words[1]), stop = find_point(words[2]);
  int64_t nanoseconds;
  bool is_known = start.marker && stop.marker && start.has_timing && stop.has_timing &&
                  start.device == stop.device &&
                  stop.operations->time_between(start.marker, stop.marker, &nanoseconds);
  drop_point(start), drop_point(stop);
  if (!is_known || !words[0] || softwave_sees_fault(caller)) return false;
  memcpy((void *)words[0], &(float){nanoseconds / 1e6}, sizeof(float));
  return succeed(caller);
}

// Copies and fills.

// As `host_memory.is_mapped`.
static bool are_mapped(const struct linear_transfer *transfer) {
  for (int side = 0; side < 2; side++) {
    uint64_t address = transfer->pageable[side], start = address & -PAGE_BYTES;
    if (address && syscall(SYS_msync, start, address + transfer->bytes - start, MSYNC_ASYNC))
      return false;
  }
  return true;
}

static bool submit_transfer(struct stream *stream, const struct linear_transfer *transfer) {
  if (!begin_submitting(stream)) return false;
  const struct operations *operations = stream->operations;
  uint64_t to = transfer->to, bytes = transfer->bytes;
  bool is_queued = transfer->source ? operations->copy(stream->queue, to, transfer->source, bytes)
                                    : operations->fill(stream->queue, to, transfer->pattern,
                                                       transfer->unit, bytes);
  counted(stream, is_queued);
  end_submitting(stream);
  return is_queued;
}

static bool replay_transfer(struct caller *caller, const struct entry *entry, const uint64_t *words,
                            size_t count) {
  struct replay *replay = enter_exact(caller, entry, words, count);
  if (!replay) return false;
  struct stream *stream = subject_of(replay);
  const struct linear_transfer *transfer = &replay->transfer;
  enum answer is_device_idle = for_all_streams(replay, is_idle);
  enum course course = is_device_idle == YES ? transfer->if_idle : transfer->if_busy;
  bool is_done = is_device_idle != ONE_HAS_GONE && course != STAGE && are_mapped(transfer) &&
                 submit_transfer(stream, transfer);
  if (is_done && course != QUEUE) {
    is_done = await_stream(stream) && !softwave_sees_fault(caller);
    caller->handover.has_submitted = !is_done;
  }
  softwave_leave(replay);
  return is_done && succeed(caller);
}

// Launches.

struct launch_call {
  uint64_t kernel, lds_bytes, stream;
  const uint64_t *groups, *block;
  const void *const *values, *const *extra;
  uint64_t start_event, stop_event;
};

// The replay is this thread's alone, so its block is filled in place.
static bool fill_block(struct replay *replay, const uint32_t groups[3], const void *const *values) {
  uint8_t *block = ITEMS(uint8_t, replay, block);
  for (uint32_t index = 0; index < replay->parameters.count; index++) {
    struct parameter parameter = ITEMS(struct parameter, replay, parameters)[index];
    if (!values || !values[index]) return false;
    memcpy(block + parameter.offset, values[index], parameter.bytes);
  }
  for (uint32_t index = 0; index < replay->grid_dwords.count; index++) {
    struct grid_dword dword = ITEMS(struct grid_dword, replay, grid_dwords)[index];
    memcpy(block + dword.offset, &(uint32_t){groups[dword.axis] * dword.factor}, 4);
  }
  return true;
}

enum attempt { LAUNCHED, DOES_NOT_FIT, IS_PYTHONS };

static enum attempt submit_launch(struct caller *caller, struct stream *stream,
                                  struct replay *replay, const struct launch_call *call) {
  if (replay->stream && replay->stream != stream->identity) return DOES_NOT_FIT;
  uint32_t groups[3];
  for (int axis = 0; axis < 3; axis++) {
    if (!call->groups[axis] || call->groups[axis] > replay->most_groups[axis]) return IS_PYTHONS;
    groups[axis] = call->groups[axis];
  }
  if (!fill_block(replay, groups, call->values)) return IS_PYTHONS;
  // Should Python record it again, that record replaces this one.
  if (call->start_event && !record_event(stream, call->start_event)) return IS_PYTHONS;
  bool is_queued = stream->operations->launch(stream->queue, ITEMS(void, replay, plan), groups,
                                              ITEMS(uint8_t, replay, block), replay->block.count);
  if (!counted(stream, is_queued)) return DOES_NOT_FIT;
  if (!call->stop_event || record_event(stream, call->stop_event)) return LAUNCHED;
  caller->handover.has_submitted = true;
  return IS_PYTHONS;
}

static bool is_known_event(uint64_t handle) {
  struct replay *replay = enter_event(handle);
  if (replay) softwave_leave(replay);
  return replay;
}

// Tries each replay that has the key. Without a stream, it only finds out whether one is missing.
static bool try_launches(struct caller *caller, const struct key *key, struct stream *stream,
                         const struct launch_call *call) {
  for (struct replay *replay = NULL; (replay = softwave_enter(key, replay));) {
    enum attempt attempt = stream ? submit_launch(caller, stream, replay, call) : IS_PYTHONS;
    softwave_leave(replay);
    if (attempt != DOES_NOT_FIT) return attempt == LAUNCHED;
  }
  miss(caller, key);
  return false;
}

static bool launch(struct caller *caller, const struct entry *entry, enum kind kind,
                   struct launch_call call) {
  if (call.stop_event && !is_known_event(call.stop_event)) return false;
  const uint64_t *block = call.block;
  struct key key = {kind, caller->device,
                    {MAJOR, call.kernel, block[0], block[1], block[2], call.lds_bytes}};
  const void *const *extra = call.extra;
  if (extra) {  // the buffer is the one argument of a replay for its size
    if (call.values || (uintptr_t)extra[0] != EXTRA_BUFFER || (uintptr_t)extra[2] != EXTRA_SIZE ||
        (uintptr_t)extra[4] != EXTRA_END || !extra[3])
      return false;
    key.words[6] = true;
    memcpy(&key.words[7], extra[3], sizeof *key.words);
    call.values = &extra[1];
  }
  struct replay *stream = enter_stream(caller, entry, call.stream);
  bool is_launched = try_launches(caller, &key, stream ? subject_of(stream) : NULL, &call);
  if (stream) leave_stream(stream);
  return is_launched && succeed(caller);
}

// The words beyond `count` are zero, so these serve the calls without events too.
static bool replay_launch(struct caller *caller, const struct entry *entry, const uint64_t *words,
                          size_t count) {
  return launch(caller, entry, STUB_LAUNCH,
                (struct launch_call){.kernel = words[0], .groups = words + 1, .block = words + 4,
                                     .values = (void *)words[7], .lds_bytes = words[8],
                                     .stream = words[9], .start_event = words[10],
                                     .stop_event = words[11]});
}

static struct launch_call module_launch_call(const uint64_t *words) {
  return (struct launch_call){.kernel = words[0], .groups = words + 1, .block = words + 4,
                              .lds_bytes = words[7], .stream = words[8],
                              .values = (void *)words[9], .extra = (void *)words[10],
                              .start_event = words[11], .stop_event = words[12]};
}

static bool replay_module_launch(struct caller *caller, const struct entry *entry,
                                 const uint64_t *words, size_t count) {
  return launch(caller, entry, HANDLE_LAUNCH, module_launch_call(words));
}

static bool replay_workitem_launch(struct caller *caller, const struct entry *entry,
                                   const uint64_t *words, size_t count) {
  struct launch_call call = module_launch_call(words);
  uint64_t groups[3];
  for (int axis = 0; axis < 3; axis++) {
    if (!call.block[axis] || call.groups[axis] % call.block[axis]) return false;
    groups[axis] = call.groups[axis] / call.block[axis];
  }
  call.groups = groups;
  return launch(caller, entry, HANDLE_LAUNCH, call);
}
