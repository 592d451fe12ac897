// Which bytes of memory hold a value.
#pragma once

#include "probes.h"

struct access;
struct region;
struct state;

struct origin {
  uint32_t site;
  uint64_t lanes, address;
};

enum { REMEMBERED_ORIGINS = 4 };

struct wave_values {
  struct origin origins[REMEMBERED_ORIGINS];  // of undefined values, the latest first
};

struct group_values {
  uint64_t *private_defined;  // lanes, for each dword of each wave
  uint8_t *lds_undefined;     // bytes, for each dword
  size_t private_capacity, lds_capacity;
};

void reset_definedness(struct state *);

// Before an access: readies a load's rows, and returns whether a store has only defined data.
bool begin_access(const struct access *, uint64_t lanes);
// The general case, for lanes within bounds. Returns the probe's result.
uint64_t follow_lanes(const struct access *, uint64_t lanes);

// The common cases, for any run of bytes. Lanes that they settle do not reach `follow_lanes`, and
// a test may always answer false.
bool is_region_defined(struct region *);
bool is_span_defined(const struct region *, uint64_t address, uint64_t size);
void define_span(struct region *, uint64_t address, uint64_t size);
bool is_lds_span_defined(const struct group_values *, uint32_t address, uint32_t size);
void define_lds_span(struct group_values *, uint32_t address, uint32_t size);

// For a copy, or without a source for a fill.
void define_row(struct region *to, uint64_t address, const struct region *source, uint64_t from,
                uint64_t width);
