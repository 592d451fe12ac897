// Where undefined values come from.
#pragma once

#include "check.h"

// The load that first read a value which nobody had written, or a shuffle from an absent lane.
struct origin {
  struct party party;
  uint32_t program;
  uint64_t address;  // flat
  bool is_copied;    // a transfer has moved the value from there to where it was read
  bool is_padding;   // of a struct, as far as the bytes around it tell
  bool is_spare;     // likewise, an unused part of a union or of an array in a struct
};

// So that a number fits in half a byte, with 0 for none.
enum { MOST_STORED_ORIGINS = 15 };

// Notes that a load has given undefined values to these lanes.
void note_source(const struct access *, uint64_t lanes, struct origin);
// Returns the likeliest origin among a set of sources, and narrows the lanes to those that it fits.
struct origin blamed(const struct state *, uint32_t wave, uint64_t sources, uint64_t *lanes);
void report_undefined(const struct access *, uint64_t lanes, struct origin);

// Returns an origin's number in the workgroup's table, from 1.
uint32_t number_origin(struct group_values *, struct origin);

// For what is undefined in global memory because it was stored or copied there.
void note_moved(const struct region *, uint64_t address, uint64_t size, struct origin);
bool find_moved(const struct region *, uint64_t address, struct origin *);
