// softwave's hipSPARSE. `softwave install headers` brings AMD's whole header.
#pragma once

#include <hip/hip_complex.h>
#include <hip/hip_runtime.h>
#include <hip/library_types.h>
#include <stdint.h>

#define hipsparseVersionMajor @MAJOR@
#define hipsparseVersionMinor @MINOR@
#define hipsparseVersionPatch @PATCH@

typedef void *hipsparseHandle_t, *hipsparseMatDescr_t;
typedef struct hipsparseSpMatDescr_st *hipsparseSpMatDescr_t;
typedef void *hipsparseDnVecDescr_t, *hipsparseDnMatDescr_t;
typedef const struct hipsparseSpMatDescr_st *hipsparseConstSpMatDescr_t;
typedef const void *hipsparseConstDnVecDescr_t, *hipsparseConstDnMatDescr_t;

@DECLARATIONS@

#define HIPSPARSE_ORDER_COLUMN HIPSPARSE_ORDER_COL
