// Which bytes of memory hold a value. definedness.c describes the shadows.
#pragma once

#include "probes.h"

#include <string.h>

struct access;
struct operation;
struct region;
struct state;

// What a kernel or a transfer does with values.
enum value_use {
  COMPUTES,
  ONLY_COPIES,    // a library's copy or conversion, which passes undefined values on as a transfer
                  // does
  READS_OUT,      // a transfer whose every byte the host is going to use
  MAY_COPY_JUNK,  // a transfer whose source may be a CPU tensor, with the junk of `torch.empty`
};

struct wave_values {
  struct source *sources;  // see origins.c
  uint64_t live_sources;
  struct private_dword *private_dwords;
  uint32_t private_capacity, private_reach;  // in dwords; none from the reach on has been written
};

struct group_values {
  uint8_t *lds;
  uint32_t lds_capacity, origin_count;
  struct origin *origins;  // of what is undefined in LDS and private memory, and was stored there
};

void reset_definedness(struct state *);

// The general case, for lanes within bounds. Returns the probe's result.
uint64_t follow_lanes(const struct access *, uint64_t lanes);

// The common cases, for any run of bytes. Lanes that they settle do not reach `follow_lanes`, and
// a test may always answer false.
bool is_region_defined(struct region *);
bool is_span_defined(const struct region *, uint64_t address, uint64_t size);
void define_span(struct region *, uint64_t address, uint64_t size);
void define_lds_bytes(struct group_values *, uint32_t address, uint32_t size);

INLINE bool is_lds_span_defined(const struct group_values *values, uint32_t address,
                                uint32_t size) {
  const uint8_t *shadow = values->lds + address / 4;
  uint8_t undefined = 0;
  for (uint32_t at = 0; at < (address % 4 + size + 3) / 4; at++) undefined |= shadow[at];
  return !undefined;
}

INLINE void define_lds_span(struct group_values *values, uint32_t address, uint32_t size) {
  if ((address | size) & 3) define_lds_bytes(values, address, size);
  else memset(values->lds + address / 4, 0, size / 4);
}

// For a copy, or without a source for a fill. There is no target for the host's ordinary memory.
void define_row(const struct operation *, struct region *target, uint64_t to, struct region *source,
                uint64_t from, uint64_t width);
