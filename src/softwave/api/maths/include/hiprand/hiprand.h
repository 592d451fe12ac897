// softwave's hipRAND. `softwave install headers` brings AMD's whole header.
#pragma once

#include <hip/hip_runtime.h>

#define HIPRAND_VERSION (@MAJOR@ * 100000 + @MINOR@ * 100 + @PATCH@)

typedef struct rocrand_generator_base_type *hiprandGenerator_t;

@DECLARATIONS@

typedef hiprandStatus_t hiprandStatus;
typedef hiprandRngType_t hiprandRngType;
typedef hiprandOrdering_t hiprandOrdering;
