// Checks copies and fills.
#include "guards.h"

#include <stdlib.h>

// The region in which a part of a transfer begins, if it has a shadow. The part ends with it.
static struct region *shadowed(struct region **last, uint64_t address, uint64_t *size) {
  if (!holds(*last, address, 1) && !holds(*last = nearest_region(address), address, 1)) return NULL;
  *size = smaller(*size, (*last)->start + (*last)->size - address);
  return (*last)->shadow ? *last : NULL;
}

// Before the transfer runs. The source is 0 for a fill. Frees the operation.
EXPORT void check_transfer(struct operation *operation, uint64_t to, uint64_t to_pitch,
                           uint64_t from, uint64_t from_pitch, uint64_t width, uint64_t rows) {
  struct region *last_target = NULL, *last_source = NULL;
  if (from) reach_by_transfer(operation, from, (rows - 1) * from_pitch + width, false);
  reach_by_transfer(operation, to, (rows - 1) * to_pitch + width, true);
  for (uint64_t row = 0; row < rows; row++, to += to_pitch, from += from_pitch) {
    for (uint64_t at = 0, part; at < width; at += part) {  // a row may span adjacent mappings
      part = width - at;
      struct region *target = shadowed(&last_target, to + at, &part);
      struct region *source = from ? shadowed(&last_source, from + at, &part) : NULL;
      if (source) record_transfer(operation, source, from + at, part, false);
      if (target) record_transfer(operation, target, to + at, part, true);
      define_row(operation, target, to + at, source, from + at, part);
    }
  }
  free(operation);
}
