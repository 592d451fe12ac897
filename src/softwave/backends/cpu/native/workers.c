// The threads of a device. They claim workgroups in order, and set a spinning group aside to start
// others, as far as the real GPU would keep them resident.
//
// Most launches are over sooner than a second thread could help, and would only lose by its waking
// and by cache lines changing cores. So the worker that starts a kernel has it to itself for a
// moment. Its first workgroup may take long though, so an idle worker watches meanwhile: whenever
// there is work to claim, one is watching or waking, unless all are busy.
#include "probes.h"
#include "queues.h"

#include <fenv.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

enum { STACK_BYTES = 64 << 20 };
// Waking a thread costs tens of microseconds, so two stay alert this long after their last work.
enum { WATCH_NANOSECONDS = 100000, MOST_WATCHING = 2 };
enum { SOLO_NANOSECONDS = 8000 };
enum { MOST_PIECES_PER_CLAIM = 256 };

struct worker {
  struct device *device;
  struct group *spinning, *free_groups;  // the spinning ones oldest first
  uint32_t spinning_count;
  uint32_t short_visits;  // left before all of them are tried again
  uint64_t watches_until;  // or 0 if it has worked or slept since it last watched
};

static bool may_spin(const struct command *command) {
  return command->kind == KERNEL && command->launch.program.may_spin;
}

static bool can_claim(const struct command *command) {
  if (command->claimed == command->pieces) return false;
  return !may_spin(command) || command->unfinished < command->launch.resident_limit ||
         command->queue->device->stop;
}

static bool is_open_to(struct command *command, const struct worker *worker) {
  if (!can_claim(command)) return false;
  if (command->owner) return command->owner == worker;
  if (!command->starter || command->starter == worker) return true;
  if (sw_clock() >= command->shared_at) command->starter = NULL;
  return !command->starter;
}

// Whether an idle worker may soon find something to claim.
static bool has_open_work(const struct device *device) {
  const struct command *command = device->active;
  while (command && (command->owner || !can_claim(command))) command = command->next_active;
  return command;
}

static void alert_one(struct device *device) {
  if (device->watching || device->is_waking || !device->sleeping) return;
  device->is_waking = true;
  pthread_cond_signal(&device->work);
}

// The command goes to the back of the list, so that streams take turns.
static struct command *next_command(const struct worker *worker) {
  struct command **link = &worker->device->active;
  while (*link && !is_open_to(*link, worker)) link = &(*link)->next_active;
  struct command *command = *link;
  if (!command) return NULL;
  *link = command->next_active;
  while (*link) link = &(*link)->next_active;
  *link = command;
  command->next_active = NULL;
  return command;
}

static uint64_t claim_size(const struct command *command) {
  const struct device *device = command->queue->device;
  uint64_t left = command->pieces - command->claimed;
  if (command->kind == KERNEL && device->stop) return left;
  if (may_spin(command)) return 1;
  return smaller(divide_up(left, 8 * device->threads), MOST_PIECES_PER_CLAIM);
}

static void finish_pieces(struct command *command, uint64_t count) {
  command->unfinished -= count;
  if (command->unfinished || command->claimed < command->pieces) return;
  struct command **link = &command->queue->device->active;
  while (*link != command) link = &(*link)->next_active;
  *link = command->next_active;
  finish_command(command);
}

static void push(struct group **list, struct group *group) {
  group->next = *list;
  *list = group;
}

static void set_aside(struct worker *worker, struct group *group) {
  struct group **link = &worker->spinning;
  while (*link) link = &(*link)->next;
  push(link, group);
  worker->spinning_count++;
}

// Called with the lock, which it drops while it works.
static enum outcome run_claim(struct worker *worker, struct command *command) {
  uint64_t first = command->claimed, count = claim_size(command);
  command->claimed += count;
  command->unfinished += count;
  worker->device->claims++;
  worker->device->claims_under_way++;
  for (const struct watcher *each = command->launch.watcher; each; each = each->next)
    if (each->one_thread) command->owner = worker;
  uint64_t left = can_claim(command) && !command->owner ? command->pieces - command->claimed : 0;
  if (left && !first && command->kind == KERNEL && worker->device->threads > 1) {
    command->starter = worker;
    command->shared_at = sw_clock() + SOLO_NANOSECONDS;
  }
  // Each thread wakes two more, where a chain of them would take a millisecond to get going.
  for (uint64_t woken = 0; !command->starter && woken < smaller(left, 2); woken++)
    pthread_cond_signal(&worker->device->work);
  bool has_more = has_open_work(worker->device);
  if (has_more) alert_one(worker->device);
  bool is_last = !has_more && command->unfinished == count && command->claimed == command->pieces;
  worker->watches_until = 0;
  pthread_mutex_unlock(&schedule_lock);

  enum outcome outcome = FINISHED;
  struct group *group = NULL;
  if (command->kind == TRANSFER) {
    run_transfer(&command->transfer, first, count);
  } else if ((group = open_group(command, &worker->free_groups))) {
    outcome = run_groups(group, first, count);
    if (outcome == SPINNING)
      set_aside(worker, group);
    else
      push(&worker->free_groups, group);
  }
  if (is_last && outcome == FINISHED) await_successor(command);

  pthread_mutex_lock(&schedule_lock);
  worker->device->claims_under_way--;
  if (command->kind == KERNEL && !group)
    record_fault(worker->device,
                 &(struct fault){.kind = NO_MEMORY, .kernel = command->launch.program.kernel});
  worker->device->is_attended = !worker->spinning;
  if (outcome != SPINNING) finish_pieces(command, count);
  worker->device->is_attended = false;
  return outcome;
}

// Groups mostly wait in a chain. Once one has ended, the oldest or the newest is likely to be next.
static void revisit_spinning(struct worker *worker) {
  pthread_mutex_unlock(&schedule_lock);
  sched_yield();  // the wait may be for a host thread
  bool only_ends = worker->short_visits;
  worker->short_visits -= only_ends;
  for (struct group **link = &worker->spinning, *group; (group = *link);) {
    bool passed_over = only_ends && group != worker->spinning && group->next;
    if (passed_over || resume_group(group) == SPINNING) {
      link = &group->next;
      continue;
    }
    *link = group->next;
    worker->short_visits = --worker->spinning_count / 2;
    push(&worker->free_groups, group);
    pthread_mutex_lock(&schedule_lock);
    finish_pieces(group->command, 1);
    pthread_mutex_unlock(&schedule_lock);
  }
  pthread_mutex_lock(&schedule_lock);
}

// Returns at a new command, or once one that another worker has started may be shared.
static void watch(struct device *device) {
  unsigned seen = device->activations;
  device->watching++;
  pthread_mutex_unlock(&schedule_lock);
  uint64_t deadline = sw_clock() + SOLO_NANOSECONDS / 2;
  do sched_yield();
  while (device->activations == seen && sw_clock() < deadline);
  pthread_mutex_lock(&schedule_lock);
  device->watching--;
}

static void await_work(struct worker *worker) {
  struct device *device = worker->device;
  uint64_t now = sw_clock();
  if (!worker->watches_until || has_open_work(device))
    worker->watches_until = now + WATCH_NANOSECONDS;
  if (device->watching < MOST_WATCHING && now < worker->watches_until) return watch(device);
  device->sleeping++;
  pthread_cond_wait(&device->work, &schedule_lock);
  device->sleeping--;
  device->is_waking = false;
  worker->watches_until = 0;
}

static void *work(void *device) {
  struct worker worker = {.device = device};
  fesetenv(FE_DFL_ENV);  // a program built with -ffast-math flushes denormals
  pthread_setname_np(pthread_self(), "softwave worker");
  pthread_mutex_lock(&schedule_lock);
  for (;;) {
    struct command *command = next_command(&worker);
    if (command && run_claim(&worker, command) == SPINNING) continue;
    if (worker.spinning)
      revisit_spinning(&worker);
    else if (!command && worker.device->closed)
      break;
    else if (!command)
      await_work(&worker);
  }
  pthread_mutex_unlock(&schedule_lock);
  release_groups(worker.free_groups);
  return NULL;
}

void activate(struct command *command) {
  struct device *device = command->queue->device;
  command->next_active = device->active;
  device->active = command;
  if (device->is_attended) return;
  device->activations++;
  alert_one(device);
}

// Zero unless all that the device does is to revisit spinning groups. It changes with other work.
EXPORT uint64_t sw_standstill(const struct device *device) {
  pthread_mutex_lock(&schedule_lock);
  bool has_work = device->claims_under_way;
  for (const struct command *each = device->active; each; each = each->next_active)
    has_work |= can_claim(each);
  uint64_t standstill = has_work ? 0 : device->claims + 1;
  pthread_mutex_unlock(&schedule_lock);
  return standstill;
}

// NULL if no thread could be started.
EXPORT struct device *sw_open_device(int threads, int index, uint32_t lds_capacity) {
  struct device *device = calloc(1, sizeof *device);
  if (!device) return NULL;
  device->index = index;
  device->threads = threads;
  device->lds_capacity = lds_capacity;
  pthread_cond_init(&device->work, NULL);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  sigset_t all, before;  // signals belong to the program's own threads
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  while (device->started < threads && !pthread_create(&thread, &attributes, work, device))
    device->started++;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  if (device->started) return device;
  free(device);
  return NULL;
}

// The structure itself stays, as queues that are still draining point to it.
EXPORT void sw_close_device(struct device *device) {
  pthread_mutex_lock(&schedule_lock);
  device->closed = true;
  device->stop = 1;
  pthread_cond_broadcast(&device->work);
  pthread_mutex_unlock(&schedule_lock);
}
