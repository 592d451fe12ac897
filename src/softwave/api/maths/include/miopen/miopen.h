// softwave's MIOpen: the forward path. `softwave install headers` brings AMD's whole header.
#pragma once

#include <hip/hip_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MIOPEN_BACKEND_HIP 1

typedef hipStream_t miopenAcceleratorQueue_t;
typedef struct miopenHandle *miopenHandle_t;
typedef struct miopenTensorDescriptor *miopenTensorDescriptor_t;
typedef struct miopenConvolutionDescriptor *miopenConvolutionDescriptor_t;
typedef struct miopenPoolingDescriptor *miopenPoolingDescriptor_t;
typedef struct miopenActivationDescriptor *miopenActivationDescriptor_t;
typedef struct miopenFusionPlanDescriptor *miopenFusionPlanDescriptor_t;
typedef struct miopenFusionOpDescriptor *miopenFusionOpDescriptor_t;
typedef struct miopenOperatorArgs *miopenOperatorArgs_t;
typedef struct miopenConvSolution_t miopenConvSolution_t;
typedef struct miopenConvAlgoPerf_t miopenConvAlgoPerf_t;

@DECLARATIONS@

struct miopenConvAlgoPerf_t {
  miopenConvFwdAlgorithm_t fwd_algo;
  float time;
  size_t memory;
};

struct miopenConvSolution_t {
  float time;
  size_t workspace_size;
  uint64_t solution_id;
  miopenConvAlgorithm_t algorithm;
};
