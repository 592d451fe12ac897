// The bounds of blocks from `malloc` in a kernel.
#include "check.h"

void check_heap_lane(const struct access *access, uint32_t lane, uint64_t address) {}
