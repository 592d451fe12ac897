// What the native parts of the CPU back end share. native_library.py mirrors the structures that
// Python and generated code see.
#pragma once

#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))

enum { PAGE_BITS = 12, PAGE_BYTES = 1 << PAGE_BITS, MAX_LANES = 64, MAX_WAVES = 32 };
enum { CACHED_BOUNDS = 48, PACKED_LANES = 32 };
enum { LINE_BYTES = 64 };
// LDS has the device's `lds_capacity`. Zeros on both sides of it let a read clamp its address
// instead of branching.
enum { LDS_MARGIN = 128 << 10 };
enum { MAX_DEVICES = 16, MAX_WATCHERS = 8 };
#define PAGE_COUNT (1ull << 35)

enum space { GLOBAL, LDS, SCRATCH, FLAT };
enum fault_kind { NO_FAULT, BAD_READ, BAD_WRITE, PAST_SCRATCH, TRAP, BAD_JUMP, NO_MEMORY, DEADLOCKED };
enum outcome { FINISHED, SPINNING, STOPPED };

struct fault {
  uint64_t address;
  uint32_t kind, kernel, pc, wave, lane, group[3];
};

// A stretch of reachable memory that a gather or scatter has used before, and will test first.
struct bounds {
  uint64_t start;
  uint32_t room;  // the widest access fits at any offset below this
  uint32_t misses;
};

// One running workgroup.
struct group {
  const uint8_t *launch;  // the dispatch packet, then the kernel's arguments
  uint64_t image;
  uint8_t *lds, *scratch, *frames;
  const uint8_t *pages;
  const atomic_int *stop;
  uint32_t id[3], size[3];
  uint32_t waves, lds_bytes, scratch_bytes;
  uint32_t resumed;
  uint32_t states[MAX_WAVES];
  uint32_t wave_size;
  uint32_t first_lane;  // of the sub-wave that is calling a helper, whose own lanes count from 0
  // How many workgroups along x may share this one's wave, and how many do: see packing.py.
  uint32_t packable, packed;
  const uint64_t *expected;  // of memoised probes: see probes.h
  uint64_t unexpected;
  // Generated code and the access helpers exchange a wave's operands here.
  union {
    uint64_t wide[MAX_LANES];
    uint32_t narrow[MAX_LANES];
  } addresses;
  uint32_t data[8][MAX_LANES];
  uint64_t spare[8];  // the target of accesses that must have no effect
  struct bounds bounds[CACHED_BOUNDS];
  // Where `frames` was, if the group has left the baseline tier: see baseline.c.
  uint8_t *baseline_frames;
  uint64_t baseline_frame_bytes;
  uint64_t compacted;  // while a region runs on only some lanes of the wave, side by side: those
  uint64_t withdrawals;  // as of when the bounds were last cleared

  struct command *command;
  enum outcome (*run)(struct group *);
  uint64_t wave_order;  // see shuffle.c
  void *watcher_states[MAX_WATCHERS];  // see probes.h
  struct group *next;
  size_t mapped_bytes;
  uint8_t *optimised_frames;  // on the heap
  size_t optimised_frames_bytes;
  jmp_buf escape;
};

// What does not change between the launches of a translated kernel.
struct program {
  enum outcome (*run)(struct group *);
  uint32_t kernel, wave_size, frame_bytes, may_spin;
};

// Code to which a launch in the baseline tier can switch.
struct optimised {
  enum outcome (*run)(struct group *);
  uint32_t frame_bytes;
  int osr_depth;  // of the deepest loops at which it can resume a wave, or -1 if it can only start
};

// How long a kernel may run in the baseline tier before it is optimised: see tiers.py.
struct budget {
  atomic_llong nanoseconds_left;
  int64_t nanoseconds;
  int words_per_tick;    // of bytecode, between looks at the clock
  atomic_int osr_depth;  // that long-running groups need, or -1
  atomic_ullong charged_until;
  const struct optimised *_Atomic optimised, *_Atomic osr;  // each NULL until it is ready
};

struct launch {
  struct program program;
  uint64_t image;
  uint32_t grid[3], block[3];
  uint32_t lds_bytes, scratch_bytes, resident_limit;
  struct watcher *watcher;  // the first of a list: see probes.h
  enum outcome (*run_unwatched)(struct group *);
  uint64_t shuffle;  // a seed plus one, or 0
  struct budget *budget;  // or NULL
};

struct transfer {
  uint8_t *to;
  const uint8_t *source;  // NULL for a fill
  uint64_t to_pitch, source_pitch, width, rows;
  uint32_t pattern;
};

struct marker {
  atomic_int reached;
  int references;
  uint64_t nanoseconds;
  struct queue *waiting;  // those whose first command waits for it
};

struct command {
  enum { KERNEL, TRANSFER, MARK, WAIT } kind;
  struct queue *queue;
  struct command *next, *next_active;
  // Work comes in pieces: workgroups, or stretches of a transfer.
  uint64_t pieces, claimed, unfinished;
  const struct worker *owner;  // the only one that may claim more, if any
  const struct worker *starter;  // which has it to itself for a moment: see workers.c
  uint64_t shared_at;
  struct marker *marker;
  struct transfer transfer;
  struct launch launch;
  uint8_t *launch_block;
  size_t launch_block_bytes;
};

struct queue {
  struct device *device;
  // Each line of cache is written mostly by one side. The workers':
  _Alignas(LINE_BYTES) struct command *first;
  struct queue *next;  // in a marker's list, or in that of the released
  atomic_ullong completed;
  bool closed;
  // The host's:
  _Alignas(LINE_BYTES) atomic_ullong submitted;
  atomic_ullong completed_seen;
  _Alignas(LINE_BYTES) struct command *_Atomic inbox;  // see queues.c
};

struct device {
  atomic_int stop;  // set by a fault or a reset: kernels end early
  struct fault fault;
  char apart[64];  // every loop reads `stop`, and every claim writes what follows
  struct command *active;
  atomic_uint activations;
  pthread_cond_t work;
  uint64_t claims;  // so far
  int claims_under_way;
  int index, threads, started;
  int watching, sleeping;  // of the idle workers
  bool is_waking;          // one that sleeps
  bool is_attended;        // by a worker that is about to look for a command
  uint32_t lds_capacity;  // the most that a workgroup of this GPU can have, in bytes
  bool closed;
};

// Guards every queue but for its inbox, and every command, marker and device of the process.
extern pthread_mutex_t schedule_lock;
extern uint8_t *page_tables[MAX_DEVICES];
extern uint8_t *_Atomic read_only_tables[MAX_DEVICES];  // each NULL until it is needed
extern atomic_ullong page_withdrawals;
// Workgroups and transfers hold it for reading while they run: see remapping.c.
extern pthread_rwlock_t remapping_lock;

uint64_t sw_clock(void);
bool sw_set_pages(uint64_t address, uint64_t size, bool reachable);
bool sw_map_for_device(int device, uint64_t address, uint64_t size);
bool page_reachable_on_demand(uint64_t address);
enum fragment_place { NO_FRAGMENT, BESIDE_FRAGMENT, IN_FRAGMENT };
enum fragment_place place_among_fragments(uint64_t address, uint64_t size);
void sw_refill_bounds(struct group *, uint64_t mask, uint32_t pc, uint32_t wave, uint32_t index);

// These three need the lock.
void activate(struct command *);
void finish_command(struct command *);
void record_fault(struct device *, const struct fault *);

uint64_t transfer_pieces(const struct transfer *);
void run_transfer(const struct transfer *, uint64_t first_piece, uint64_t pieces);

struct group *open_group(struct command *, struct group **free_groups);
void release_groups(struct group *);
enum outcome run_groups(struct group *, uint64_t first, uint64_t count);
void shuffle_group(struct group *, uint64_t place);
uint32_t sw_shuffled_wave(struct group *, uint32_t place);
enum outcome resume_group(struct group *);
_Noreturn void sw_fault(struct group *, uint32_t kind, uint32_t pc, uint32_t wave, uint32_t lane,
                        uint64_t address);

INLINE uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }
INLINE uint64_t divide_up(uint64_t a, uint64_t b) { return (a + b - 1) / b; }
