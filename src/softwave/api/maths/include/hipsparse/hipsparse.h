// softwave's hipSPARSE. What is not declared here is not offered.
#pragma once

#include <hip/hip_complex.h>
#include <hip/hip_runtime.h>
#include <hip/library_types.h>
#include <stdint.h>

#define hipsparseVersionMajor 4
#define hipsparseVersionMinor 0
#define hipsparseVersionPatch 0

typedef void *hipsparseHandle_t, *hipsparseMatDescr_t;
typedef void *hipsparseSpMatDescr_t, *hipsparseDnVecDescr_t, *hipsparseDnMatDescr_t;
typedef const void *hipsparseConstSpMatDescr_t;
typedef const void *hipsparseConstDnVecDescr_t, *hipsparseConstDnMatDescr_t;

@DECLARATIONS@

#define HIPSPARSE_ORDER_COLUMN HIPSPARSE_ORDER_COL
