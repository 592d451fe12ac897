// What orders two accesses of one dispatch, and which unordered pairs are errors.
#pragma once

#include "probes.h"
#include "sites.h"

struct access;
struct state;

// What is known of other workgroups: for each, the serial and epoch up to which it has published.
// Serials that share a slot count as one, which can hide a race but never invent one.
enum { CLOCK_SLOTS = 64 };
struct clock {
  uint64_t slots[CLOCK_SLOTS];
};

struct wave_order {
  uint32_t ordered;  // the group's accesses before this time happen before the wave's next
};

struct group_order {
  uint32_t fenced, signalled;  // times: of the last fence, and of the last one followed by a flag
  uint64_t published;          // a clock's entry for the last fence of device scope
  bool has_acquired;
  struct clock known;
};

void reset_order(struct state *);
void order_at_barrier(struct state *);
void forget_flags(void);
// After the race check of a store or an atomic that has SYNCHRONISES or MAY_SIGNAL.
void signal_flags(const struct access *, uint64_t lanes);
// Whether another wave's access happens before this one through a flag. Asked only where neither
// the order of operations nor `ordered` says so.
bool is_acquired(const struct access *, uint32_t serial, uint32_t epoch, uint32_t wave);

// Whether two unordered accesses, of which one writes, are an error.
INLINE bool conflicts(uint32_t a, uint32_t b, bool same_group) {
  if (!((a | b) & SYNCHRONISES)) return true;
  if (a & b & SYNCHRONISES) return false;
  uint32_t special = a & SYNCHRONISES ? a : b, plain = a & SYNCHRONISES ? b : a;
  if (special & TOLERANT) return false;
  // Reading first is how compare-and-swap loops begin, and how needless updates are skipped.
  return !(special & UPDATES) || special & ACCUMULATES || plain & WRITES;
}
