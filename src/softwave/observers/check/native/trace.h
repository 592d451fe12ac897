// Lets a workgroup skip the probes that repeat an earlier one's. See trace.c.
#pragma once

#include "probes.h"

struct state;

enum trace_mode { FOLLOWING, RECORDING, APART };

// The workgroup's time after an event, and that of its last barrier.
struct times {
  uint32_t now, ordered;
};

struct trace {
  enum trace_mode mode;
  bool is_in_probe;   // a memoised one
  bool is_spoilt;     // by something in this probe that its operands do not decide
  uint32_t items;     // of the workgroups that it is for
  uint32_t failures;  // how many workgroups in a row have left it
  uint32_t count, capacity, word_count, word_capacity;
  uint64_t *keys, *words;
  struct times *times;
  struct event *events;
};

void begin_trace(struct state *, uint32_t items, bool is_new_dispatch);
void end_trace(struct state *);
// Before anything but a memoised probe uses what the workgroup's barriers, fences and accesses to
// LDS and private memory have left behind.
void leave_trace(struct state *);
