// softwave's hipRAND. What is not declared here is not offered.
#pragma once

#include <hip/hip_runtime.h>

#define HIPRAND_VERSION 300000

typedef struct rocrand_generator_base_type *hiprandGenerator_t;

@DECLARATIONS@

typedef hiprandStatus_t hiprandStatus;
typedef hiprandRngType_t hiprandRngType;
typedef hiprandOrdering_t hiprandOrdering;
