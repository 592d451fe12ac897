// The shadow of global memory: cells (cells.c) for every kind of access, and stamps (stamps.c) for
// loads from memory that their dispatch only reads.
#pragma once

#include "check.h"

// A record names an access by, from the top: serial (28 bits), epoch (17), wave (5) and site (14).
enum { RECORD_WAVE_SHIFT = 14, RECORD_EPOCH_SHIFT = 19, SERIAL_SHIFT = 36 };
enum { LAST_EPOCH = (1 << 17) - 1 };

enum { SHADOWED_LINE = 128, INLINE_CELLS = 4, LINES_PER_SPILL_MARK = 256 };

// How far ahead of an access the shadow is fetched, in bytes of the program's memory.
enum { PREFETCHED_BYTES = 512 };

struct line {
  union {
    uint64_t records[INLINE_CELLS];
    struct {
      uint64_t *spill;  // the three arrays, if there is a capacity
      uint64_t unused[INLINE_CELLS - 2];
      struct writers *writers;  // in place of the last cell, if it has any
    };
  };
  uint32_t dwords[INLINE_CELLS];
  uint8_t kinds[INLINE_CELLS];
  atomic_bool is_locked;
  uint8_t count, capacity;
  bool has_writers;
  // The first serial of a dispatch, above the dwords that it need not record further reads of.
  volatile uint64_t widely_read;
};

// All the mappings of one physical memory share this.
struct shadow {
  uint64_t line_count;
  struct line *lines;
  bool *has_spills;
  uint16_t *dword_stamps, *byte_stamps;  // NULL until they are needed

  atomic_bool is_locked;  // guards the rest
  uint32_t last_writer;   // a serial. Every earlier writer happens before it, but for those
  uint32_t stray_writer;  // up to this one
  uint32_t unforeseen_writer;  // the last to write where its pointers did not let one expect it
  uint64_t *readers;      // the record that each stamp stands for
  uint32_t stamp_count, stamp_capacity;
  uint32_t first_stamp;  // of the latest reader's dispatch
};

// What a dispatch is expected to do to a part of a region.
enum use { UNKNOWN_USE, ONLY_READ, WRITTEN };

// What a site of the running dispatch has found out about the memory that it used last.
struct target {
  uint64_t start, size;  // that it may touch
  uint64_t base;         // the address of the shadow's first line
  struct region *region;
  uint32_t version;        // the rest holds while this is `targets_version`
  uint32_t quick_version;  // the same, if quick.c may take the site
  enum use use;
  uint16_t *dword_stamps;
  uint16_t stamp, first_stamp;  // of a load that leaves stamps, and of its dispatch
  uint16_t unordered_stamp;     // for a store: the first whose reader may race with it, or 0
};

extern atomic_uint targets_version;
void forget_targets(void);

// The same bytes of some dwords of one line, and the lanes that touch them.
struct touch {
  struct line *line;
  uint64_t address, lanes;
  uint32_t dwords, bytes;
};

// cells.c
void check_touch(const struct access *, const struct touch *);
void check_transfer_touch(const struct operation *, struct shadow *, const struct touch *,
                          bool writing);
// Gives each byte a write, or else a read, that does not happen before the operation, or 0. Returns
// false instead if there is none at all.
bool list_unordered(struct line *, const struct operation *, bool writes,
                    uint64_t records[SHADOWED_LINE]);

// lines.c
void free_spills(struct shadow *);
// Before a gather or a scatter.
void prefetch_lines(const struct target *, const uint64_t *addresses, uint64_t lanes);

// writers.c
// Takes those lanes of a plain store that have crowded lines and cannot race. Returns the others.
uint64_t check_scatter(const struct access *, const struct target *, const uint64_t *addresses,
                       uint64_t lanes, bool *may_overlap);

// stamps.c
bool has_unordered_writer(const struct shadow *, const struct operation *);
// Of some bytes, for a site with STAMPS. Narrows the extent around them to what has the same use.
enum use use_of(struct state *, const struct site *, const struct region *, struct extent bytes,
                struct extent *around);
// Gives the target of a load its stamps, if it may leave any.
void claim_stamp(struct state *, uint32_t site, struct target *);
// Returns the first stamp whose reader does not happen before the operation, or 0.
uint16_t first_unordered_stamp(struct shadow *, const struct operation *);
// Before an operation first writes there. Returns the same.
uint16_t note_writer(struct shadow *, const struct operation *, enum use);
// Returns the record of the byte's reader, if its stamp is at least the given one, or 0.
uint64_t stamped_reader(struct shadow *, uint64_t offset, uint16_t least);
bool has_stamp(const struct shadow *, uint64_t offset, uint64_t size, uint16_t least);
uint16_t *byte_stamps_of(struct shadow *);

// regions.c
void *map_shadow(size_t bytes);

INLINE uint16_t stamp_at(const struct shadow *shadow, uint64_t offset) {
  uint16_t of_dword = shadow->dword_stamps[offset / 4];
  uint16_t of_byte = shadow->byte_stamps ? shadow->byte_stamps[offset] : 0;
  return of_byte > of_dword ? of_byte : of_dword;
}

INLINE uint64_t first_record(uint32_t serial) { return (uint64_t)serial << SERIAL_SHIFT; }
INLINE uint32_t serial_in(uint64_t record) { return record >> SERIAL_SHIFT; }
INLINE uint64_t base_of(const struct region *region) {
  return region->start & -(uint64_t)SHADOWED_LINE;
}

// The operation of a serial, unless it happens before the given one or is that itself.
INLINE const struct summary *unordered_before(uint32_t serial, const struct operation *operation) {
  const struct summary *own = &operation->summary;
  if (serial < operation->horizon || serial - own->first_serial < own->serials) return NULL;
  const struct summary *other = summary_of(serial);
  return other && !happens_before(other, operation) ? other : NULL;
}

INLINE struct party party_in(uint64_t record, const struct summary *summary) {
  return (struct party){summary->number, record & UNKNOWN_SITE,
                        serial_in(record) - summary->first_serial,
                        record >> RECORD_WAVE_SHIFT & 31, NOBODY, NOBODY};
}

// The site of a transfer is 1 where it writes, and 0 where it reads.
INLINE struct party transfer_party(const struct operation *operation, bool writing) {
  return (struct party){operation->summary.number, writing, 0, 0, NOBODY, NOBODY};
}

// A stamp does not tell the workgroup.
INLINE struct party stamped_party(uint64_t record, const struct summary *summary) {
  return (struct party){summary->number, record & UNKNOWN_SITE, NOBODY, NOBODY, NOBODY, NOBODY};
}

INLINE bool is_inside(const struct target *target, uint64_t address, uint64_t size) {
  return address - target->start < target->size && address - target->start + size <= target->size;
}

// Takes the next part that is one touch off a span.
INLINE struct touch take_touch(const struct shadow *shadow, uint64_t base, uint64_t *address,
                               uint64_t end) {
  uint64_t line = *address & -(uint64_t)SHADOWED_LINE, first = (*address - line) / 4;
  struct touch touch = {&shadow->lines[(line - base) / SHADOWED_LINE], line};
  if (*address & 3 || end - *address < 4) {
    touch.dwords = 1u << first;
    touch.bytes = bytes_in(*address / 4, *address, end);
    *address = (*address | 3) + 1;
  } else {
    uint64_t last = smaller(end - line, SHADOWED_LINE) / 4;
    touch.dwords = (1ull << last) - (1ull << first);
    touch.bytes = ALL_BYTES;
    *address = line + 4 * last;
  }
  return touch;
}

// Needs no lock.
INLINE bool is_widely_read(const struct line *line, uint64_t dwords, uint32_t first_serial) {
  uint64_t known = line->widely_read;
  return (known >> 32 == first_serial) & !(dwords & ~(uint64_t)(uint32_t)known);
}

INLINE void lock(atomic_bool *is_locked) {
  enum { SPINS_BEFORE_YIELDING = 200 };
  while (atomic_exchange_explicit(is_locked, true, memory_order_acquire))
    for (int spins = 0; atomic_load_explicit(is_locked, memory_order_relaxed); spins++)
      if (spins < SPINS_BEFORE_YIELDING) __builtin_ia32_pause();
      else sched_yield();
}

INLINE void unlock(atomic_bool *is_locked) {
  atomic_store_explicit(is_locked, false, memory_order_release);
}
