// softwave's hipFFT. `softwave install headers` brings AMD's whole header.
#pragma once

#include <hip/hip_complex.h>
#include <hip/hip_runtime_api.h>
#include <stddef.h>

#define hipfftVersionMajor @MAJOR@
#define hipfftVersionMinor @MINOR@
#define hipfftVersionPatch @PATCH@

#define HIPFFT_FORWARD -1
#define HIPFFT_BACKWARD 1

typedef struct hipfftHandle_t *hipfftHandle;
typedef hipComplex hipfftComplex;
typedef hipDoubleComplex hipfftDoubleComplex;
typedef float hipfftReal;
typedef double hipfftDoubleReal;

@DECLARATIONS@

typedef hipfftResult hipfftResult_t;
typedef hipfftType hipfftType_t;
