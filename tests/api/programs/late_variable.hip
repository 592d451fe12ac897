// Follows preloaded.hip, and allocates after that file is registered but before this one is.
#include <hip/hip_runtime.h>

__managed__ int variable;

static int *memory;
static hipError_t early = hipMalloc(&memory, sizeof *memory);

int *destination(int *) { return &variable; }
