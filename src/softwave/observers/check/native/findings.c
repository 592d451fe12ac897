// The table of findings. Repeats of one pair of sites only count. Its last quarter is kept for the
// first finding of each kind in each program, so that a flood of one cannot hide the others.
//
// The program may die at any moment, so whoever makes a new finding waits until Python has written
// it out. Meanwhile a folder exists, which tells the command if a finding was lost even so.
#include "check.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_FINDINGS = 1 << 14, BUCKETS = 2 * MOST_FINDINGS };

EXPORT struct finding check_findings[MOST_FINDINGS];
EXPORT atomic_uint check_finding_count;
static _Atomic(struct finding *) buckets[BUCKETS];
static bool has_any[MOST_FINDINGS];  // by a hash of the kind and the program
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t table_changed = PTHREAD_COND_INITIALIZER;
static uint32_t written_count;
static char pending_path[PATH_MAX];
static bool has_writer;

// A program that keeps the GIL while it waits for a kernel would otherwise wait for ever.
enum { PATIENT_MILLISECONDS = 10000 };

static struct timespec deadline_in(uint32_t milliseconds) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  uint64_t nanoseconds = deadline.tv_nsec + milliseconds * 1000000ull;
  return (struct timespec){deadline.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

// With the lock.
static void await_writer(uint32_t count) {
  if (*pending_path) mkdir(pending_path, 0700);
  pthread_cond_broadcast(&table_changed);
  struct timespec deadline = deadline_in(PATIENT_MILLISECONDS);
  while (has_writer && written_count < count)
    if (pthread_cond_timedwait(&table_changed, &table_lock, &deadline)) has_writer = false;
}

EXPORT void check_set_pending_path(const char *path) {
  snprintf(pending_path, sizeof pending_path, "%s", path);
  has_writer = true;
}

EXPORT void check_await_findings(uint32_t milliseconds) {
  struct timespec deadline = deadline_in(milliseconds);
  pthread_mutex_lock(&table_lock);
  if (written_count == check_finding_count)
    pthread_cond_timedwait(&table_changed, &table_lock, &deadline);
  pthread_mutex_unlock(&table_lock);
}

EXPORT void check_mark_written(uint32_t count) {
  pthread_mutex_lock(&table_lock);
  if (count > written_count && count == check_finding_count && *pending_path) rmdir(pending_path);
  written_count = count;
  pthread_cond_broadcast(&table_changed);
  pthread_mutex_unlock(&table_lock);
}

static void reset_in_child(void) {
  table_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  table_changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(NULL, NULL, reset_in_child);
}

static _Atomic(struct finding *) *bucket_of(enum finding_kind kind, uint32_t program, uint32_t site,
                                            uint32_t other_program, uint32_t other_site) {
  uint32_t hash = (((kind * 31 + program) * 8191 + site) * 131 + other_program) * 8191 + other_site;
  for (hash = hash * 2654435761u >> 8;; hash++) {
    const struct finding *found = buckets[hash % BUCKETS];
    if (!found || (found->kind == kind && found->program == program && found->party.site == site &&
                   found->other_program == other_program && found->other.site == other_site))
      return &buckets[hash % BUCKETS];
  }
}

bool was_reported(enum finding_kind kind, uint32_t program, uint32_t site, uint32_t other_program,
                  uint32_t other_site) {
  return *bucket_of(kind, program, site, other_program, other_site);
}

_Thread_local uint64_t reports_by_thread;

void report(enum finding_kind kind, struct party party, uint32_t program, struct party other,
            uint32_t other_program, uint64_t address) {
  reports_by_thread++;
  struct finding *found = *bucket_of(kind, program, party.site, other_program, other.site);
  if (found && !found->is_stale) {
    found->count++;
    return;
  }
  bool *has_its_kind = &has_any[mixed(kind, (uint64_t)program << 8) % MOST_FINDINGS];
  uint32_t room = *has_its_kind ? MOST_FINDINGS / 4 * 3 : MOST_FINDINGS;
  if (!found && check_finding_count >= room) return;
  const struct region *region = nearest_region(address);
  pthread_mutex_lock(&table_lock);
  _Atomic(struct finding *) *bucket =
      bucket_of(kind, program, party.site, other_program, other.site);
  if (!*bucket && check_finding_count < MOST_FINDINGS) {
    found = &check_findings[check_finding_count];
    *found = (struct finding){kind,  program, other_program, party,
                              other, region ? region->number : NOBODY, address, 0};
    *bucket = found;
    *has_its_kind = true;
    check_finding_count++;
  } else if ((found = *bucket) && found->is_stale) {
    found->party = party;
    found->other = other;
    found->region = region ? region->number : NOBODY;
    found->address = address;
    found->is_stale = false;
  }
  if ((found = *bucket)) found->count++;
  if (written_count < check_finding_count) await_writer(check_finding_count);
  pthread_mutex_unlock(&table_lock);
}

void report_lane(const struct access *access, enum finding_kind kind, uint32_t lane,
                 uint64_t address) {
  const struct state *state = access->state;
  report(kind, party_of(state, access->number, access->wave, lane),
         state->operation->summary.program, NO_PARTY, NOBODY, address);
}

EXPORT uint64_t check_reached(struct group *group, uint64_t lanes, uint32_t site, uint32_t wave,
                              const struct pattern *unused) {
  struct access access = {enter(group), NULL, site, wave};
  lanes &= *mask_row(group, 0) & access.state->waves[wave].lanes;
  if (lanes) report_lane(&access, REACHED, __builtin_ctzll(lanes), 0);
  return 0;
}
