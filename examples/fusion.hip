// A convolution, a batch normalisation and a ReLU: as three MIOpen calls, and as one fused kernel.
// softwave profile --cflags=-lMIOpen examples/fusion.hip
#include <miopen/miopen.h>

#include <cstdlib>

#include "performance/harness.h"

#define MIOPEN(call) \
  if (miopenStatus_t status = miopen##call) std::puts(miopenGetErrorString(status)), std::exit(1)

miopenTensorDescriptor_t tensor(int images, int channels, int side) {
  miopenTensorDescriptor_t made;
  MIOPEN(CreateTensorDescriptor(&made));
  MIOPEN(Set4dTensorDescriptor(made, miopenFloat, images, channels, side, side));
  return made;
}

int main() {
  const int inputs = 32, outputs = 64, side = 64, pixels = side * side;
  auto x_shape = tensor(1, inputs, side), y_shape = tensor(1, outputs, side);
  auto w_shape = tensor(outputs, inputs, 1), statistics = tensor(1, outputs, 1);
  Array x(inputs * pixels, -3.0f, 7), w(outputs * inputs, -2.0f, 5);
  Array scale(outputs, 1.0f, 3), shift(outputs), mean(outputs, -1.0f, 3), variance(outputs, 4.0f);
  Array apart(outputs * pixels), fused(outputs * pixels);
  float one = 1, zero = 0;

  miopenHandle_t handle;
  miopenConvolutionDescriptor_t convolution;
  miopenActivationDescriptor_t relu;
  MIOPEN(Create(&handle));
  MIOPEN(CreateConvolutionDescriptor(&convolution));
  MIOPEN(InitConvolutionDescriptor(convolution, miopenConvolution, 0, 0, 1, 1, 1, 1));
  MIOPEN(CreateActivationDescriptor(&relu));
  MIOPEN(SetActivationDescriptor(relu, miopenActivationRELU, 0, 0, 0));

  size_t count;
  miopenConvSolution_t best;
  MIOPEN(ConvolutionForwardGetSolution(handle, w_shape, x_shape, convolution, y_shape, 1, &count,
                                       &best));
  void* workspace = nullptr;
  if (best.workspace_size) CHECK(hipMalloc(&workspace, best.workspace_size));
  MIOPEN(ConvolutionForwardImmediate(handle, w_shape, w, x_shape, x, convolution, y_shape, apart,
                                     workspace, best.workspace_size, best.solution_id));
  MIOPEN(BatchNormalizationForwardInference(handle, miopenBNSpatial, &one, &zero, y_shape, apart,
                                            y_shape, apart, statistics, scale, shift, mean,
                                            variance, 1e-5));
  MIOPEN(ActivationForward(handle, relu, &one, y_shape, apart, &zero, y_shape, apart));

  miopenFusionPlanDescriptor_t plan;
  miopenFusionOpDescriptor_t step;
  miopenOperatorArgs_t arguments;
  MIOPEN(CreateFusionPlan(&plan, miopenVerticalFusion, x_shape));
  MIOPEN(CreateOperatorArgs(&arguments));
  MIOPEN(CreateOpConvForward(plan, &step, convolution, w_shape));
  MIOPEN(SetOpArgsConvForward(arguments, step, &one, &zero, w));
  MIOPEN(CreateOpBatchNormInference(plan, &step, miopenBNSpatial, statistics));
  MIOPEN(SetOpArgsBatchNormInference(arguments, step, &one, &zero, scale, shift, mean, variance,
                                     1e-5));
  MIOPEN(CreateOpActivationForward(plan, &step, miopenActivationRELU));
  MIOPEN(SetOpArgsActivForward(arguments, step, &one, &zero, 0, 0, 0));
  MIOPEN(CompileFusionPlan(handle, plan));
  MIOPEN(ExecuteFusionPlan(handle, plan, x_shape, x, y_shape, fused, arguments));
  return agree(apart.sum(7), fused.sum(7));
}
