// What the parts that watch the host's own loads and stores share. guards.py mirrors the structures
// that Python sees, and host_accesses.py gives the whole picture.
#pragma once

#include "check.h"

#include <signal.h>

enum guard_kind {
  UNUSED_GUARD,
  UNTIL_WAIT,   // memory that both sides use: the host must first wait for the device's accesses
  AGAINST_ALL,  // device memory, or freed memory
};

enum { MOST_GUARDS = 8192, QUEUES_PER_GUARD = 8 };

// The protection of one region's pages. While it is raised, some of them fault.
struct guard {
  _Atomic uint64_t start, end;  // of those pages, or equal
  struct region *region;
  enum guard_kind kind;
  bool is_host_address;  // kernels are to use another for this registered memory
  bool has_alias;        // so its pages lie in a file: see aliases.py
  atomic_bool is_raised;
  bool holds_lock;  // of the host's, so that it stays down
  bool is_reached;  // by the device, since it was last raised
  atomic_int lent;  // to system calls that are under way
  atomic_uint last_operation;
  struct summary users[QUEUES_PER_GUARD];  // the latest operation of each queue that has reached it
  uint32_t version;                        // changes whenever pages are opened
  uint32_t openings, run_pages;            // since it was raised, and the pages to try next
  uint32_t waits;  // of the host, after each of which it might have been raised again
};

// A flag is what a few lanes or a small copy have written, which the host may be polling.
struct flag_value {
  uint64_t address, old;  // its bytes before the operation first wrote it
  uint32_t size, operation;
};

// An access of the host that Python is to judge.
struct host_access {
  uint64_t address, thread;
  uint32_t region;
  struct party other;  // or NO_PARTY, if the guard is against any such access
  bool writes, is_atomic, is_flag;
  uint32_t depth;
  uint64_t returns[32];
};

enum verdict_on_host { NO_VERDICT, GO_ON, TRY_AGAIN, SHOW_OLD_VALUE, STAY_GUARDED };

// A race with an operation that is no longer remembered goes unseen.
enum { REMEMBERED_OPERATIONS = 1 << 16 };

extern uint64_t lowerings;  // so far, of any guard
extern uint32_t steps_left;
// By operation: whether it has written to host memory what may be a flag, or what surely is.
extern EXPORT uint8_t check_signals[REMEMBERED_OPERATIONS];

// operations.c
struct operation *copy_of(const struct operation *, const struct frontier *);

// guards.c. All but the first three need the lock.
struct guard *guard_at(uint64_t address);
bool is_worker(void);
void reach_by_transfer(const struct operation *, uint64_t start, uint64_t size, bool writes);
void lock_guards(sigset_t *saved_mask);
void unlock_guards(const sigset_t *saved_mask);
void lower(struct guard *);
void note_unguarded(uint32_t operation);
void open_pages(struct guard *, uint64_t start, uint64_t end, int protection);
bool open_run(struct guard *, uint64_t page, bool writes);
bool find_race(const struct guard *, struct host_access *, uint64_t size);
bool find_flag(uint64_t address, uint32_t operation, struct flag_value *);

// host_faults.c
bool install_handlers(void);
void restore_handlers(void);
int change_handler(int number, const struct sigaction *, struct sigaction *old);
struct guard *lend_to_system(const void *buffer, size_t size, bool writes);

// interposing.c
enum exposure { INTERPOSED, EXPOSED, UNSAFE };
enum exposure interpose(void);
void keep_faults_open(sigset_t *blocked);
