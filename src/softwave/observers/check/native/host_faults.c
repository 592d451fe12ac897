// Handles the faults of guards, and passes all others on to the program's own handlers.
//
// An access is judged by the byte at which it faults. If that is harmless but its page is not, the
// page is opened for one instruction, by single-stepping. What looks like a bug is shown to a thread
// of Python's, and the faulting thread waits for its verdict.
#include "guards.h"

#include <errno.h>
#include <execinfo.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { TRAP_FLAG = 0x100, FAULT_WAS_WRITE = 2, FAULT_WAS_FETCH = 16 };
enum { MOST_STEPPED_PAGES = 4, UNWINDER_BYTES = 8 << 10 };
// The judge needs the GIL, which a thread that waits for the faulting one may hold.
// Once it has begun, it may have to read the line tables of a large program.
enum { SECONDS_TO_BEGIN = 5, SECONDS_TO_JUDGE = 120 };

EXPORT struct host_access check_host_access;
EXPORT atomic_bool check_is_judging;
EXPORT int (*check_has_python)(void), (*check_holds_gil)(void);
EXPORT void *(*check_drop_gil)(void);
EXPORT void (*check_take_gil)(void *);

static struct sigaction programs_actions[2];
static sem_t turn, asked, answered;
static atomic_int verdict;
static pthread_t judge;
static pid_t installed_in;
static bool is_hiding;  // a value. Two threads that did so at once could lose it

static _Thread_local struct {
  struct stepped_page {
    struct guard *guard;
    uint64_t page;
    uint32_t version;
  } pages[MOST_STEPPED_PAGES];
  uint32_t count;
  struct flag_value hidden;  // with its real value, while the old one is shown
  uint64_t retried;
} step;

__attribute__((constructor)) static void open_semaphores(void) {
  sem_init(&turn, 0, 1);
  sem_init(&asked, 0, 0);
  sem_init(&answered, 0, 0);
}

static bool wait_for(sem_t *semaphore, uint32_t milliseconds) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  uint64_t nanoseconds = deadline.tv_nsec + milliseconds * 1000000ull;
  deadline = (struct timespec){deadline.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
  while (sem_timedwait(semaphore, &deadline))
    if (errno != EINTR) return false;
  return true;
}

// Returns whether `check_host_access` awaits a verdict.
EXPORT bool check_await_host_access(uint32_t milliseconds) {
  judge = pthread_self();
  return wait_for(&asked, milliseconds);
}

EXPORT void check_give_verdict(enum verdict_on_host given) {
  check_is_judging = false;
  // Whoever has given up waiting has left the turn to be passed on here.
  sem_post(atomic_exchange(&verdict, given) == NO_VERDICT ? &answered : &turn);
}

// The program may have given its handler a small stack.
static bool can_unwind(void) {
  stack_t stack;
  return !sigaltstack(NULL, &stack) &&
         (!(stack.ss_flags & SS_ONSTACK) || (char *)&stack - (char *)stack.ss_sp > UNWINDER_BYTES);
}

static bool wait_for_judge(sem_t *semaphore) {
  for (int seconds = 0; seconds < (check_is_judging ? SECONDS_TO_JUDGE : SECONDS_TO_BEGIN); seconds++)
    if (wait_for(semaphore, 1000)) return true;
  return false;
}

static enum verdict_on_host ask(struct host_access *access, uint64_t instruction) {
  if (pthread_equal(pthread_self(), judge) || !check_has_python()) return GO_ON;
  access->thread = pthread_self();
  access->returns[0] = instruction;
  int room = sizeof access->returns / sizeof *access->returns, first = 0;
  int depth = can_unwind() ? backtrace((void **)access->returns, room) : 1;
  while (first < depth && access->returns[first] != instruction) first++;
  if (first < depth) access->returns[first]++;  // as a call's, it lies behind the start
  else first = 0;
  access->depth = depth - first;
  memmove(access->returns, access->returns + first, access->depth * sizeof *access->returns);

  void *python = check_holds_gil() ? check_drop_gil() : NULL;
  enum verdict_on_host given = GO_ON;
  if (wait_for_judge(&turn)) {
    check_host_access = *access;
    verdict = NO_VERDICT;
    sem_post(&asked);
    if (wait_for_judge(&answered) ||
        (atomic_exchange(&verdict, GO_ON) != NO_VERDICT && !sem_wait(&answered))) {
      given = verdict;
      sem_post(&turn);
    }
  }
  if (python) check_take_gil(python);
  return given;
}

// With the lock. Fills in the rest of an access that Python must see.
static bool is_suspect(const struct guard *guard, struct host_access *access, uint64_t size) {
  access->region = guard->region->number;
  access->other = NO_PARTY;
  return guard->kind == AGAINST_ALL || find_race(guard, access, size);
}

// With the lock, after a verdict. The first load from device memory leaves stores to be seen.
static void give_way(struct guard *guard, bool writes) {
  if (guard->is_raised && guard->kind == AGAINST_ALL && !writes)
    open_pages(guard, guard->start, guard->end, PROT_READ);
  else
    lower(guard);
}

static void open_unjudged(struct guard *guard, uint64_t start, uint64_t end) {
  note_unguarded(guard->last_operation);
  open_pages(guard, start, end, PROT_READ | PROT_WRITE);
}

// A system call would fail where an instruction faults. The caller decrements `lent` afterwards.
struct guard *lend_to_system(const void *buffer, size_t size, bool writes) {
  struct host_access access = {(uint64_t)buffer, .writes = writes};
  struct guard *guard = size ? guard_at(access.address) ?: guard_at(access.address + size - 1) : NULL;
  if (!guard) return NULL;
  guard->lent++;
  if (!guard->is_raised) return guard;
  int saved_errno = errno;
  sigset_t mask;
  lock_guards(&mask);
  if (guard->is_raised && is_suspect(guard, &access, size)) {
    unlock_guards(&mask);
    ask(&access, 0);
    lock_guards(&mask);
    give_way(guard, writes);
  } else if (guard->is_raised) {
    uint64_t start = access.address & -(uint64_t)PAGE_BYTES;
    open_unjudged(guard, start < guard->start ? guard->start : start,
                  smaller(divide_up(access.address + size, PAGE_BYTES) * PAGE_BYTES, guard->end));
  }
  unlock_guards(&mask);
  errno = saved_errno;
  return guard;
}

static bool is_atomic(const uint8_t *code) {
  static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
  while (memchr(prefixes, *code, sizeof prefixes) || *code >> 4 == 4) code++;
  return *code == 0xf0 || *code == 0x86 || *code == 0x87;  // lock, or xchg
}

// With the lock.
static bool begin_step(struct guard *guard, uint64_t page, ucontext_t *context) {
  if (step.count == MOST_STEPPED_PAGES || mprotect((void *)page, PAGE_BYTES, PROT_READ | PROT_WRITE))
    return false;
  step.pages[step.count++] = (struct stepped_page){guard, page, guard->version};
  context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
  return true;
}

static void swap_value(struct flag_value *flag) {
  uint64_t present = 0;
  memcpy(&present, (void *)flag->address, flag->size);
  memcpy((void *)flag->address, &flag->old, flag->size);
  flag->old = present;
}

static void end_step(ucontext_t *context) {
  context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
  lock_guards(NULL);
  if (step.hidden.size) swap_value(&step.hidden), is_hiding = false;
  step.hidden.size = 0;
  while (step.count) {
    struct stepped_page *stepped = &step.pages[--step.count];
    if (stepped->guard->version == stepped->version)
      mprotect((void *)stepped->page, PAGE_BYTES, PROT_NONE);
  }
  unlock_guards(NULL);
}

static void handle_guard(struct guard *guard, uint64_t address, ucontext_t *context) {
  const greg_t *registers = context->uc_mcontext.gregs;
  struct host_access access = {address, .writes = registers[REG_ERR] & FAULT_WAS_WRITE,
                               .is_atomic = is_atomic((uint8_t *)registers[REG_RIP])};
  uint64_t page = address & -(uint64_t)PAGE_BYTES;
  struct flag_value flag;
  if (is_worker()) {
    lower(guard);
    guard->is_reached = true;
  } else if (is_suspect(guard, &access, 1)) {
    access.is_flag = !access.writes && find_flag(address, access.other.operation, &flag);
    uint32_t version = guard->version;
    unlock_guards(NULL);
    enum verdict_on_host given = ask(&access, registers[REG_RIP]);
    lock_guards(NULL);
    // If another thread is in the way, the load is tried again: a poll must not succeed unseen.
    if (given == SHOW_OLD_VALUE && !step.hidden.size && (is_hiding || guard->version != version)) return;
    if (given == SHOW_OLD_VALUE && !is_hiding && begin_step(guard, page, context)) {
      is_hiding = true;
      step.hidden = flag;
      swap_value(&step.hidden);
    } else if (given == STAY_GUARDED && steps_left && guard->version == version &&
               begin_step(guard, page, context)) {
      steps_left--;
    } else if (given != TRY_AGAIN) {
      give_way(guard, access.writes);
    }
  } else if (access.is_atomic) {
    // A lock's word may be given to the system at any time, where nothing can be interposed.
    guard->holds_lock = true;
    lower(guard);
  } else if (!open_run(guard, page, access.writes)) {
    if (steps_left && begin_step(guard, page, context)) steps_left--;
    else open_unjudged(guard, page, page + PAGE_BYTES);
  }
}

static bool handle_fault(const siginfo_t *info, ucontext_t *context) {
  uint64_t address = (uint64_t)info->si_addr;
  if (info->si_code != SEGV_ACCERR || context->uc_mcontext.gregs[REG_ERR] & FAULT_WAS_FETCH)
    return false;
  lock_guards(NULL);
  struct guard *guard = guard_at(address);
  bool is_raised = guard && guard->is_raised;
  if (is_raised) handle_guard(guard, address, context);
  // Another thread may have lowered or removed a guard since, so a fault counts when it repeats.
  uint64_t attempt = mixed(address, lowerings);
  bool is_ours = is_raised || step.retried != attempt;
  step.retried = is_ours && !is_raised ? attempt : 0;
  unlock_guards(NULL);
  return is_ours;
}

static struct sigaction *programs_action(int number) { return &programs_actions[number == SIGTRAP]; }

static void pass_on(int number, siginfo_t *info, ucontext_t *context) {
  struct sigaction action = *programs_action(number);
  bool was_sent = info->si_code <= 0;
  if (action.sa_handler == SIG_IGN && was_sent) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (was_sent || number == SIGTRAP) raise(number);  // a fault comes again by itself
    return;
  }
  if (action.sa_flags & SA_RESETHAND) programs_action(number)->sa_handler = SIG_DFL;
  sigorset(&action.sa_mask, &action.sa_mask, &context->uc_sigmask);
  keep_faults_open(&action.sa_mask);
  pthread_sigmask(SIG_SETMASK, &action.sa_mask, NULL);
  if (action.sa_flags & SA_SIGINFO) action.sa_sigaction(number, info, context);
  else action.sa_handler(number);
}

static void handle(int number, siginfo_t *info, void *context) {
  int saved_errno = errno;
  bool is_step = number == SIGTRAP && info->si_code == TRAP_TRACE;
  if (is_step) end_step(context);
  bool is_ours = is_step || (number == SIGSEGV && handle_fault(info, context));
  errno = saved_errno;
  if (!is_ours) pass_on(number, info, context);
}

// As `sigaction`, for one of our two signals. A handler of stack overflows needs its own stack.
int change_handler(int number, const struct sigaction *action, struct sigaction *old) {
  if (getpid() != installed_in) return sigaction(number, action, old);  // vfork shares our records
  struct sigaction before = *programs_action(number);
  if (action) {
    struct sigaction own = {.sa_sigaction = handle,
                            .sa_flags = SA_SIGINFO | (action->sa_flags & (SA_ONSTACK | SA_RESTART))};
    sigfillset(&own.sa_mask);
    if (action->sa_sigaction != handle) *programs_action(number) = *action;
    if (sigaction(number, &own, NULL)) return -1;
  }
  if (old) *old = before;
  return 0;
}

void restore_handlers(void) {
  if (!installed_in) return;
  sigaction(SIGSEGV, programs_action(SIGSEGV), NULL);
  sigaction(SIGTRAP, programs_action(SIGTRAP), NULL);
  installed_in = 0;
}

bool install_handlers(void) {
  static const int numbers[] = {SIGSEGV, SIGTRAP};
  void *unwanted;  // glibc loads its unwinder at the first use, which must not be in a handler
  if (!installed_in) backtrace(&unwanted, 1), installed_in = getpid();
  for (int index = 0; index < 2; index++) {
    struct sigaction present;
    if (sigaction(numbers[index], NULL, &present) ||
        (present.sa_sigaction != handle && change_handler(numbers[index], &present, NULL)))
      return false;
  }
  return true;
}
