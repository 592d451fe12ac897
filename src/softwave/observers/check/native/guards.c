// Guards: page protection that makes the host's accesses to a region fault while no kernel runs.
//
// The device lowers a guard as it reaches the region, and Python raises it once the device is idle.
// A raised guard begins with all its pages closed. Faults open those that the shadow shows to be
// harmless, in runs that double, so a loop over a large buffer takes a logarithmic number of them.
// Any doubt lowers the guard, which can hide an access but never harms the program.
//
// Signal handlers take the lock, so whoever holds it has blocked all signals.
#include "guards.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { READ_WRITE = PROT_READ | PROT_WRITE };
// Each opening may take two of the process's 65,530 mappings, and so does each guard.
enum { MOST_OPENINGS = 4096 };
// A single step takes two signals, which is some tens of microseconds in a virtual machine.
enum { MOST_STEPS = 8192, STEPS_PER_RAISING = 16, EAGER_WAITS = 8 };
enum { LARGEST_SIFTED_BYTES = 16 << 20, FLAG_VALUE_BITS = 10 };
enum signal_strength { NO_SIGNAL, MAYBE_SIGNAL, SIGNAL };

static struct guard guards[MOST_GUARDS];
static atomic_uint guard_count;
uint64_t lowerings;
uint32_t steps_left = MOST_STEPS;
// The host may have read what the operations before this one wrote, and not have faulted.
EXPORT uint32_t check_unguarded_until;
static uint32_t openings;
static atomic_flag locked = ATOMIC_FLAG_INIT;
static enum exposure exposure;
static atomic_bool is_prepared;
static struct operation *host;  // what the host has waited for, as if it were an operation
static _Thread_local bool runs_kernels;

static struct {
  atomic_flag locked;
  struct flag_value value;
} flag_values[1 << FLAG_VALUE_BITS];
uint8_t check_signals[REMEMBERED_OPERATIONS];

void lock_guards(sigset_t *saved_mask) {
  sigset_t all;
  sigfillset(&all);
  if (saved_mask) pthread_sigmask(SIG_SETMASK, &all, saved_mask);
  while (atomic_flag_test_and_set(&locked)) sched_yield();
}

void unlock_guards(const sigset_t *saved_mask) {
  atomic_flag_clear(&locked);
  if (saved_mask) pthread_sigmask(SIG_SETMASK, saved_mask, NULL);
}

#define EACH_GUARD(guard) for (struct guard *guard = guards; guard < guards + guard_count; guard++)

struct guard *guard_at(uint64_t address) {
  struct guard *found = NULL;  // memory that was freed while registered may lie under another
  EACH_GUARD(guard) {
    if (guard->start > address || address >= guard->end) continue;
    if (guard->is_raised) return guard;
    found = guard;
  }
  return found;
}

bool is_worker(void) { return runs_kernels; }

// A kernel that overruns its memory may come upon a raised guard that no probe has lowered.
void enrol_worker(void) {
  if (runs_kernels) return;
  runs_kernels = true;
  sigset_t faults;
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
}

void note_unguarded(uint32_t operation) {
  if (operation + 1 > check_unguarded_until) check_unguarded_until = operation + 1;
}

static void open_all(struct guard *guard) {
  if (!guard->is_raised) return;
  mprotect((void *)guard->start, guard->end - guard->start, READ_WRITE);
  guard->is_raised = false;
  guard->version++;
  lowerings++;
  openings -= guard->openings;
  guard->openings = 0;
}

// Lowers it although the host may have yet to wait.
void lower(struct guard *guard) {
  if (guard->is_raised && guard->kind == UNTIL_WAIT) note_unguarded(guard->last_operation);
  open_all(guard);
}

void open_pages(struct guard *guard, uint64_t start, uint64_t end, int protection) {
  if (guard->lent && protection != READ_WRITE) return lower(guard);
  guard->version++;
  guard->openings++;
  if (++openings > MOST_OPENINGS || mprotect((void *)start, end - start, protection)) lower(guard);
}

static bool is_pending(const struct summary *user) {
  return user->serials && !(host && happens_before(user, host));
}

static bool has_pending_user(const struct guard *guard) {
  for (int index = 0; index < QUEUES_PER_GUARD; index++)
    if (is_pending(&guard->users[index])) return true;
  return false;
}

// The bytes of a range that the device has written, or read, and that the host has not waited for.
static uint64_t pending_bytes(const struct guard *guard, uint64_t start, uint64_t end, bool written,
                              struct party *first, uint64_t *where) {
  const struct region *region = guard->region;
  struct party unwanted_party;
  uint64_t unwanted_address;
  if (start < region->start) start = region->start;
  end = smaller(end, region->start + region->size);
  return start < end ? unordered_bytes(region, start, end - start, host, written,
                                       first ?: &unwanted_party, where ?: &unwanted_address)
                     : 0;
}

bool find_race(const struct guard *guard, struct host_access *access, uint64_t size) {
  uint64_t start = access->address, end = start + size;
  return pending_bytes(guard, start, end, true, &access->other, &access->address) ||
         (access->writes && pending_bytes(guard, start, end, false, &access->other, &access->address));
}

// Returns false if other bytes of this page must stay guarded against such an access.
bool open_run(struct guard *guard, uint64_t page, bool writes) {
  for (uint64_t pages = guard->run_pages; pages; pages /= 2) {
    uint64_t bytes = pages * PAGE_BYTES, start = page - (page - guard->start) % bytes;
    uint64_t end = smaller(start + bytes, guard->end);
    if (pending_bytes(guard, start, end, true, NULL, NULL)) continue;
    bool is_read = pending_bytes(guard, start, end, false, NULL, NULL);
    if (is_read && writes) continue;
    guard->run_pages = smaller(2 * pages, 1 << 20);
    open_pages(guard, start, end, is_read ? PROT_READ : READ_WRITE);
    return true;
  }
  return false;
}

// Leaves closed only the pages of which no correct program can use any byte.
static void sift(struct guard *guard) {
  const struct region *region = guard->region;
  note_unguarded(guard->last_operation);
  if (region->size > LARGEST_SIFTED_BYTES) return lower(guard);
  for (uint64_t page = guard->start, first = page; guard->is_raised && page <= guard->end;
       page += PAGE_BYTES) {
    uint64_t bytes = smaller(region->start + region->size - page, PAGE_BYTES);
    if (page < guard->end && pending_bytes(guard, page, page + bytes, true, NULL, NULL) < bytes)
      continue;
    if (first < page) open_pages(guard, first, page, READ_WRITE);
    first = page + PAGE_BYTES;
  }
}

static void raise_guard(struct guard *guard) {
  if (guard->is_raised || !is_prepared || exposure == UNSAFE || guard->start == guard->end ||
      (exposure == EXPOSED && guard->kind != UNTIL_WAIT))
    return;
  // A system call counts itself first and looks at this next, so one of the two sees the other.
  guard->is_raised = true;
  if (guard->lent || guard->holds_lock ||
      mprotect((void *)guard->start, guard->end - guard->start, PROT_NONE))
    return lower(guard);
  guard->run_pages = 1;
  guard->is_reached = false;
  if (exposure == EXPOSED) sift(guard);
}

static void note_user(struct guard *guard, const struct summary *user) {
  if (guard->last_operation == user->number && !guard->is_raised) return;
  sigset_t mask;
  lock_guards(&mask);
  open_all(guard);
  guard->is_reached = true;
  struct summary *place = NULL;
  for (struct summary *each = guard->users; each < guard->users + QUEUES_PER_GUARD; each++)
    if (each->serials && each->queue == user->queue) place = each;
    else if (!place && !is_pending(each)) place = each;
  *(place ?: guard->users) = *user;
  guard->last_operation = user->number;
  unlock_guards(&mask);
}

void reach_guarded(const struct access *access, struct region *region, uint64_t address) {
  struct guard *guard = region->guard;
  if (!guard) return;
  note_user(guard, &access->state->operation->summary);
  if (guard->is_host_address && guard->region == region)
    report_lane(access, HOST_ADDRESS, NOBODY, address);
}

// The device's view of registered memory shares the guard of the host's.
INLINE uint64_t on_host(const struct guard *guard, const struct region *view, uint64_t address) {
  return address - view->start + guard->region->start;
}

INLINE uint32_t place_of_flag(uint64_t address) {
  return (address >> 3) * 0x9e3779b97f4a7c15ull >> (64 - FLAG_VALUE_BITS) ^ (address >> 2 & 1);
}

static void note_flag(const struct guard *guard, uint32_t operation, uint64_t address, uint32_t size,
                      enum signal_strength strength) {
  uint8_t *noted = &check_signals[operation % REMEMBERED_OPERATIONS];
  if (*noted < strength) *noted = strength;
  if (guard->kind != UNTIL_WAIT || address < guard->start || address >= guard->end)
    return note_unguarded(operation);
  __auto_type entry = &flag_values[place_of_flag(address)];
  if (size > sizeof entry->value.old || entry->value.operation == operation + 1) return;
  while (atomic_flag_test_and_set(&entry->locked)) sched_yield();
  if (entry->value.operation != operation + 1) {
    uint64_t old = 0;
    // Untouched pages hold zeros, and reading them would hide that nobody has written there.
    if (is_region_defined(guard->region)) memcpy(&old, (void *)address, size);
    entry->value = (struct flag_value){address, old, size, operation + 1};
  }
  atomic_flag_clear(&entry->locked);
}

bool find_flag(uint64_t address, uint32_t operation, struct flag_value *found) {
  for (uint64_t start = address; address - start < sizeof found->old; start--) {
    *found = flag_values[place_of_flag(start)].value;
    if (found->operation == operation + 1 && address - found->address < found->size &&
        found->address / PAGE_BYTES == (found->address + found->size - 1) / PAGE_BYTES)
      return true;
  }
  return false;
}

void note_flag_store(const struct access *access, struct region *region, uint64_t address) {
  const struct guard *guard = region->guard;
  if (!guard || !(region->on_host || region->is_fine_grained)) return;
  uint32_t flags = access->site->flags;
  bool is_set = flags & SYNCHRONISES && (flags & (UPDATES | OVERWRITES)) != UPDATES;
  note_flag(guard, access->state->operation_number, on_host(guard, region, address), access->site->size,
            is_set || access->state->order.own[DRAINED_AT] ? SIGNAL : MAYBE_SIGNAL);
}

// The bytes may be freed ones, or ordinary memory that runs into what is registered.
void reach_by_transfer(const struct operation *operation, uint64_t start, uint64_t size, bool writes) {
  EACH_GUARD(guard) {
    if (start < guard->end && guard->start < start + size) note_user(guard, &operation->summary);
  }
  const struct region *region = nearest_region(start);
  struct guard *guard = holds(region, start, 1) ? region->guard : NULL;
  if (!guard || !region->on_host) return;
  note_user(guard, &operation->summary);
  if (writes && size <= sizeof(uint64_t))
    note_flag(guard, operation->summary.number, on_host(guard, region, start), size, MAYBE_SIGNAL);
}

static void lower_all(void) { EACH_GUARD(guard) lower(guard); }

// The program takes these pages for private, so a child must not share them.
static void unshare_pages(struct guard *guard) {
  uint64_t bytes = guard->end - guard->start;
  void *copy = mmap(NULL, bytes, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  // The system reads them, as the program may have unmapped them without unregistering.
  struct iovec to = {copy, bytes}, from = {(void *)guard->start, bytes};
  if (copy != MAP_FAILED &&
      (process_vm_readv(getpid(), &to, 1, &from, 1, 0) != (ssize_t)bytes ||
       mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, from.iov_base) == MAP_FAILED))
    munmap(copy, bytes);
  guard->has_alias = false;
}

static void reset_in_child(void) {
  atomic_flag_clear(&locked);
  lower_all();
  EACH_GUARD(guard) if (guard->has_alias) unshare_pages(guard);
  restore_handlers();
  exposure = UNSAFE;
}

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(NULL, NULL, reset_in_child);
}

// Comes before guards are raised, as the program may have loaded libraries or replaced the handlers.
// Returns false when it finds that none can be raised any more.
EXPORT bool check_prepare_guards(void) {
  static pthread_mutex_t preparing = PTHREAD_MUTEX_INITIALIZER;
  // Whoever has the lock may be waiting for the loader, from within which this thread has come.
  if (exposure == UNSAFE || pthread_mutex_trylock(&preparing)) return true;
  enum exposure found = install_handlers() ? interpose() : UNSAFE;
  is_prepared = true;
  pthread_mutex_unlock(&preparing);
  if (found == exposure) return true;
  sigset_t mask;
  lock_guards(&mask);
  exposure = found;
  lower_all();
  unlock_guards(&mask);
  return found != UNSAFE;
}

// Guards these pages of a region, or with `UNUSED_GUARD` ends that. False if there is no room.
EXPORT bool check_guard(struct region *region, enum guard_kind kind, uint64_t start, uint64_t end) {
  sigset_t mask;
  lock_guards(&mask);
  struct guard *guard = region->guard;
  if (!guard && kind) {
    // The last places are kept for the memory in which races can be found.
    struct guard *last = guards + (kind == UNTIL_WAIT ? MOST_GUARDS : MOST_GUARDS / 2);
    for (guard = guards; guard < last && guard->kind;) guard++;
    if (guard == last) guard = NULL;
    else if (guard == guards + guard_count) guard_count++;
  }
  if (guard) {
    open_all(guard);
    guard->end = 0;
    memset(guard->users, 0, sizeof guard->users);
    guard->region = region;
    guard->kind = kind;
    guard->is_reached = guard->is_host_address = guard->has_alias = guard->holds_lock = false;
    guard->last_operation = NOBODY;
    guard->waits = 0;
    guard->start = start;
    guard->end = kind ? end : 0;
    if (kind == AGAINST_ALL) raise_guard(guard);
  }
  region->guard = kind ? guard : NULL;
  unlock_guards(&mask);
  return guard;
}

EXPORT uint32_t check_guarded_region(uint64_t address) {
  const struct guard *guard = guard_at(address);
  return guard ? guard->region->number : NOBODY;
}

EXPORT void check_set_host_address(const struct region *region, bool is_host_address) {
  if (region->guard) region->guard->is_host_address = is_host_address;
}

EXPORT void check_note_alias(const struct region *region) {
  if (region->guard) region->guard->has_alias = true;
}

// For when no work is running. Device memory is guarded again ever more rarely, and only at waits.
EXPORT void check_raise_guards(bool after_wait) {
  sigset_t mask;
  lock_guards(&mask);
  steps_left = smaller(steps_left + STEPS_PER_RAISING, MOST_STEPS);
  EACH_GUARD(guard) {
    if (!guard->kind || !guard->is_reached) continue;
    if (guard->kind == UNTIL_WAIT) {
      if (has_pending_user(guard)) raise_guard(guard);
    } else if (after_wait) {
      guard->waits++;
      if (guard->waits < EAGER_WAITS || !(guard->waits & (guard->waits - 1))) raise_guard(guard);
    }
  }
  unlock_guards(&mask);
}

// Lowers the guard at an address until the next time that guards are raised.
EXPORT void check_lower_guard(uint64_t address) {
  sigset_t mask;
  lock_guards(&mask);
  struct guard *guard = guard_at(address);
  if (guard) lower(guard), guard->is_reached = true;
  unlock_guards(&mask);
}

// For when the serials start over, and for the process's end.
EXPORT void check_lower_guards(void) {
  sigset_t mask;
  lock_guards(&mask);
  lower_all();
  EACH_GUARD(guard) memset(guard->users, 0, sizeof guard->users);
  unlock_guards(&mask);
}

// Says what the host has waited for, and lowers the guards that are no longer needed.
EXPORT void check_set_host_order(const struct operation *given, const struct frontier *frontiers) {
  struct operation *order = copy_of(given, frontiers), *old = host;
  sigset_t mask;
  lock_guards(&mask);
  if (order) host = order;
  else exposure = UNSAFE;
  EACH_GUARD(guard) {
    if (guard->kind != UNTIL_WAIT || !guard->is_raised) continue;
    if (!order || !has_pending_user(guard)) open_all(guard);
    else if (exposure == EXPOSED) sift(guard);
  }
  unlock_guards(&mask);
  if (order) free(old);
}
