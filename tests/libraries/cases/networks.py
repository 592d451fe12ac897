"""MIOpen against PyTorch on the CPU. Statuses and oddities are those of MIOpen's source."""

import ctypes
from itertools import product

import numpy as np
import torch
from torch.nn import functional

from tests.cases import choose, run
from tests.libraries.cases.harness import Library, OnDevice, close, ints, random

miopen = Library("libMIOpen.so.1")
handle = miopen.create("miopenCreate")
ONE, ZERO = np.float32([1]), np.float32([0])
BAD_PARAMETER, NOT_IMPLEMENTED, RELU, SPATIAL, BFLOAT16 = 3, 6, 3, 1, 5
UNKNOWN_ERROR, UNSUPPORTED_OP, IMPLICIT_GEMM = 7, 8, 5
NCHW, NHWC = (0, 1, 2, 3), (0, 2, 3, 1)


class Image:
    """Unpacks to a descriptor and an address."""

    def __init__(self, array, order=NCHW):
        stored, self.back = np.ascontiguousarray(array.transpose(order)), np.argsort(order)
        steps = [step // array.itemsize for step in stored.transpose(self.back).strides]
        self.memory, self.shape = OnDevice(stored), miopen.create("miopenCreateTensorDescriptor")
        miopen.miopenSet4dTensorDescriptorEx(self.shape, array.itemsize // 4, *array.shape, *steps)

    def __iter__(self):
        return iter((self.shape, self.memory))

    def get(self):
        return self.memory.get().transpose(self.back)


def exact(array):
    return torch.from_numpy(np.float64(array))


def sizes_from(name, *arguments):
    sizes = np.zeros((4, 1), np.int32)
    miopen.call(name, *arguments, *sizes)
    return tuple(sizes[:, 0])


def convolution(padding, stride, dilation, groups):
    made = miopen.create("miopenCreateConvolutionDescriptor")
    miopen.miopenInitConvolutionDescriptor(made, 0, *padding, *stride, *dilation)
    miopen.miopenSetConvolutionGroupCount(made, groups)
    return made


def case_convolution():
    for dtype, (taps, filters, padding, stride, dilation, groups, order) in product(
        choose(np.float32, np.float16),
        choose(
            ((3, 3), 140, (2, 1), (1, 2), (2, 1), 2, NCHW),
            ((1, 1), 9, (0, 0), (1, 1), (1, 1), 1, NCHW),
            ((3, 2), 10, (1, 0), (2, 1), (1, 3), 10, NCHW),
            ((2, 3), 7, (0, 1), (1, 1), (1, 1), 1, NHWC),
            ((7, 5), 8, (3, 3), (3, 3), (1, 1), 1, NCHW),
            ((1, 1), 8, (0, 0), (2, 2), (1, 1), 1, NCHW),
            quick=4,
        ),
    ):
        x, w = random(dtype, 2, 10, 17, 21), random(dtype, filters, 10 // groups, *taps)
        expected = functional.conv2d(exact(x), exact(w), None, stride, padding, dilation, groups)
        made, dx, dw = (
            convolution(padding, stride, dilation, groups),
            Image(x, order),
            Image(w, order),
        )
        sizes = sizes_from("miopenGetConvolutionForwardOutputDim", made, dx.shape, dw.shape)
        y, count, found = Image(np.zeros(sizes, dtype), order), np.zeros(1, "i"), np.zeros(4, "i")
        miopen.miopenFindConvolutionForwardAlgorithm(
            handle, *dx, *dw, made, *y, 1, count, found, 0, 0, 0
        )
        assert count == 1 and found.view("f")[1] > 0
        y = Image(np.full(sizes, np.nan, dtype), order)
        miopen.miopenConvolutionForward(handle, ONE, *dx, *dw, made, found[0], ZERO, *y, 0, 0)
        close(y.get(), expected.numpy(), 8)


def case_immediate_mode_and_a_bias_with_its_activation():
    x, w, bias = (random(np.float32, *s) for s in ((2, 5, 7, 6), (9, 5, 1, 1), (1, 9, 1, 1)))
    made, dx, dw = convolution((0, 0), (1, 1), (1, 1), 1), Image(x, NHWC), Image(w, NHWC)
    miopen.miopenSetNdTensorDescriptorWithLayout(dx.shape, 1, 1, ints(*x.shape), 4)
    sizes, count, solution = ints(0, 0, 0, 0), np.zeros(1, "Q"), np.zeros(4, "Q")
    miopen.miopenGetConvolutionNdForwardOutputDim(made, dx.shape, dw.shape, count, sizes)
    y, expected = Image(np.zeros(sizes, "f"), NHWC), functional.conv2d(exact(x), exact(w)).numpy()
    problem = (handle, dw.shape, dx.shape, made, y.shape)
    miopen.miopenConvolutionForwardGetSolution(*problem, 1, count, solution)
    miopen.miopenConvolutionForwardImmediate(handle, *dw, *dx, made, *y, 0, 0, solution[2])
    close(y.get(), expected)
    activation = miopen.create("miopenCreateActivationDescriptor")
    miopen.miopenSetActivationDescriptor(activation, RELU, 0.0, 0.0, 0.0)
    rest = (ZERO, *y, *(db := Image(bias)), activation, *y)
    miopen.miopenConvolutionBiasActivationForward(handle, ONE, *dx, *dw, made, 0, 0, 0, *rest)
    close(y.get(), np.maximum(expected + db.get(), 0))
    call = ("miopenConvolutionBiasActivationForward", handle, ONE)
    planar = (*Image(x), *Image(w), made, 0, 0, 0, *rest[:-2], *Image(y.get()))
    assert miopen.status(*call, *planar) == UNSUPPORTED_OP
    miopen.miopenSetActivationDescriptor(activation, RELU + 1, 0.0, 0.0, 0.0)
    assert miopen.status(*call, *dx, *dw, made, 0, 0, 0, *rest) == NOT_IMPLEMENTED


def case_a_convolution_must_be_found_first():
    x, w, y = (random(np.float32, *s) for s in ((2, 5, 7, 6), (9, 5, 3, 3), (2, 9, 5, 4)))
    own, made = miopen.create("miopenCreate"), convolution((0, 0), (1, 1), (1, 1), 1)
    inputs, out, count, found = (*Image(x), *Image(w), made), Image(y), ints(0), ints(0, 0, 0, 0)

    def forward(handle, algorithm=IMPLICIT_GEMM, alpha=ONE):
        given = (handle, alpha, *inputs, algorithm, ZERO, *out, 0, 0)
        return miopen.status("miopenConvolutionForward", *given)

    find = ("miopenFindConvolutionForwardAlgorithm", own)
    assert forward(own) == UNKNOWN_ERROR
    mixed = (*Image(x, NHWC), *inputs[2:])
    assert miopen.status(*find, *mixed, *out, 1, count, found, 0, 0, 0) == UNKNOWN_ERROR
    miopen.call(*find, *inputs, *out, 1, count, found, 0, 0, 0)
    assert forward(own) == 0
    assert forward(handle) == forward(own, algorithm=3) == UNKNOWN_ERROR
    assert forward(own, alpha=2 * ONE) == NOT_IMPLEMENTED


def thorough_bfloat16():
    def image(tensor):
        made = Image(tensor.view(torch.float16).numpy())
        miopen.miopenSet4dTensorDescriptor(made.shape, BFLOAT16, *tensor.shape)
        return made

    x, w = (exact(random(np.float32, *shape)).bfloat16() for shape in ((2, 5, 7, 6), (9, 5, 3, 3)))
    expected = functional.conv2d(x.double(), w.double())
    y, made = image(torch.zeros_like(expected).bfloat16()), convolution((0, 0), (1, 1), (1, 1), 1)
    dx, dw = image(x), image(w)
    miopen.miopenConvolutionForwardImmediate(handle, *dw, *dx, made, *y, 0, 0, 1)
    found = torch.from_numpy(y.get()).view(torch.bfloat16).double()
    torch.testing.assert_close(found, expected, rtol=2**-8, atol=1e-5)


def case_fusion():
    for dtype in choose(np.float32, np.float16):
        x, w, bias = (random(dtype, *shape) for shape in ((2, 5, 7, 6), (9, 5, 3, 3), (1, 9, 1, 1)))
        scale, shift, mean, variance = abs(random(np.float32, 4, 9))
        arrays = [OnDevice(each) for each in (scale, shift, mean, variance)]
        dx, dw, db, y = Image(x), Image(w), Image(bias), Image(np.zeros((2, 9, 7, 6), dtype))
        plan = miopen.create("miopenCreateFusionPlan", 0, dx.shape)
        given, step = miopen.create("miopenCreateOperatorArgs"), ctypes.c_void_p()
        adding, setting = (plan, ctypes.byref(step)), (given, step, ONE, ZERO)
        miopen.miopenCreateOpConvForward(*adding, convolution(*[(1, 1)] * 3, 1), dw.shape)
        miopen.miopenSetOpArgsConvForward(*setting, dw.memory)
        miopen.miopenCreateOpBiasForward(*adding, db.shape)
        miopen.miopenSetOpArgsBiasForward(*setting, db.memory)
        miopen.miopenCreateOpBatchNormInference(*adding, SPATIAL, Image(np.float32(bias)).shape)
        miopen.miopenSetOpArgsBatchNormInference(*setting, *arrays, 0.01)
        miopen.miopenCreateOpActivationForward(*adding, RELU)
        assert miopen.status("miopenCreateOpBiasForward", *adding, db.shape) == NOT_IMPLEMENTED
        assert (
            miopen.status("miopenExecuteFusionPlan", handle, plan, *dx, *y, given) == BAD_PARAMETER
        )
        miopen.miopenSetOpArgsActivForward(*setting, 0.0, 0.0, 0.0)
        execute = ("miopenExecuteFusionPlan", handle, plan, *dx)
        assert miopen.status(*execute, *y, given) == BAD_PARAMETER  # it is not compiled
        if dtype is np.float16:
            assert miopen.status("miopenCompileFusionPlan", handle, plan) == UNSUPPORTED_OP
            continue
        miopen.miopenCompileFusionPlan(handle, plan)
        assert miopen.status(*execute, *Image(y.get(), NHWC), given) == BAD_PARAMETER
        alone = miopen.create("miopenCreateFusionPlan", 0, dx.shape)
        miopen.miopenCreateOpActivationForward(alone, ctypes.byref(step), RELU)
        assert miopen.status("miopenCompileFusionPlan", handle, alone) == UNSUPPORTED_OP
        miopen.miopenExecuteFusionPlan(handle, plan, *dx, *y, given)
        sums = functional.conv2d(exact(x), exact(w), exact(bias.ravel()), padding=1)
        expected = functional.batch_norm(
            sums, *map(exact, (mean, variance, scale, shift)), eps=0.01
        )
        close(y.get(), expected.relu().numpy(), 8)


def case_activation():
    x, made = 3 * random(np.float32, 2, 3, 11, 7), miopen.create("miopenCreateActivationDescriptor")
    t = exact(x)
    for (mode, expected), order in product(
        choose(
            (9, functional.elu(t, 0.5)),
            (2, 2 * (t / 2).tanh()),
            (0, t),
            (1, t.sigmoid()),
            (3, t.relu()),
            (4, functional.softplus(t)),
            (5, t.abs()),
            (6, (0.5 + 2 * t).relu() ** 1.5),
            (7, t.clamp(0, 0.5)),
            (8, functional.leaky_relu(t, 0.5)),
            quick=2,
        ),
        choose(NHWC, NCHW),
    ):
        miopen.miopenSetActivationDescriptor(made, mode, 0.5, 2.0, 1.5)
        miopen.miopenActivationForward(
            handle, made, ONE, *Image(x, order), ZERO, *(y := Image(x, order))
        )
        close(y.get(), expected.numpy())
    miopen.miopenSetActivationDescriptor(made, 0, 0.0, 0.0, 0.0)
    miopen.miopenActivationForward(handle, made, ONE, *Image(x, NHWC), ZERO, *(y := Image(x)))
    np.testing.assert_array_equal(y.get().ravel(), x.transpose(NHWC).ravel())
    call = ("miopenActivationForward", handle, made, ONE, *y)
    assert miopen.status(*call, ONE, *y) == UNKNOWN_ERROR
    miopen.miopenSet4dTensorDescriptor(y.shape, BFLOAT16, *x.shape)
    assert miopen.status(*call, ZERO, *y) == NOT_IMPLEMENTED
    assert (
        miopen.status("miopenConvolutionForwardBias", handle, ONE, *y, ZERO, *y) == NOT_IMPLEMENTED
    )


def case_normalisation():
    x = 100 + random(np.float32, 9, 3, 7, 5)
    for mode, t in ((SPATIAL, exact(x)), (0, exact(x).flatten(1))):
        dx, y, statistics = Image(x), Image(x), miopen.create("miopenCreateTensorDescriptor")
        miopen.miopenDeriveBNTensorDescriptor(statistics, dx.shape, mode)
        arrays = abs(random(np.float32, 6, t.shape[1]))
        scale, shift, mean, variance, *saved = map(OnDevice, arrays)
        running, affine = list(exact(arrays[2:4])), list(exact(arrays[:2]))
        start = (handle, mode, ONE, ZERO, *dx, *y, statistics, scale, shift)
        miopen.miopenBatchNormalizationForwardTraining(*start, 0.25, mean, variance, 0.01, *saved)
        expected = torch.native_batch_norm(t, *affine, *running, True, 0.25, 0.01)
        close(y.get().reshape(t.shape), expected[0].numpy(), 300)
        for found, wanted in zip((*saved, mean, variance), (*expected[1:], *running), strict=True):
            close(found, wanted.numpy())
        miopen.miopenBatchNormalizationForwardInference(*start, mean, variance, 0.01)
        close(
            y.get().reshape(t.shape), functional.batch_norm(t, *running, *affine, eps=0.01).numpy()
        )


def case_what_normalisation_refuses():
    x = random(np.float32, 2, 3, 4, 5)
    dx, y, statistics = Image(x), Image(x), Image(x[:1, :, :1, :1]).shape
    scale, shift, mean, variance = (OnDevice(np.ones(3, "f")) for _ in range(4))

    def statuses(alpha=ONE, beta=ZERO, out=y, running=(mean, variance)):
        start = (handle, SPATIAL, alpha, beta, *dx, *out, statistics, scale, shift)
        return (
            miopen.status("miopenBatchNormalizationForwardInference", *start, *running, 0.01),
            miopen.status(
                "miopenBatchNormalizationForwardTraining", *start, 0.5, *running, 0.01, 0, 0
            ),
        )

    assert statuses(alpha=2 * ONE) == statuses(beta=ONE) == (BAD_PARAMETER, UNKNOWN_ERROR)
    assert statuses(beta=ONE, running=(0, 0)) == (UNKNOWN_ERROR, UNKNOWN_ERROR)
    assert statuses(out=Image(x, NHWC)) == (NOT_IMPLEMENTED, NOT_IMPLEMENTED)
    assert statuses(running=(mean, 0)) == (0, 0) and (mean.get() == 1).all()
    miopen.miopenSet4dTensorDescriptorEx(dx.shape, 1, 2, 3, 4, 5, 120, 40, 10, 1)
    assert statuses() == (NOT_IMPLEMENTED, BAD_PARAMETER)
    miopen.miopenSet4dTensorDescriptor(dx.shape, 1, *x.shape)
    miopen.miopenSetTensorDescriptor(statistics, 1, 2, ints(1, 3), 0)
    assert statuses() == (BAD_PARAMETER, BAD_PARAMETER)


def case_pooling():
    x, made = random(np.float32, 2, 3, 12, 9), miopen.create("miopenCreatePoolingDescriptor")
    window = (exact(x), (3, 2), (2, 3), (1, 1))
    means = [functional.avg_pool2d(*window, count_include_pad=each) for each in (False, True)]
    for mode, expected in enumerate([functional.max_pool2d(*window), *means]):
        miopen.miopenSet2dPoolingDescriptor(made, mode, 3, 2, 1, 1, 2, 3)
        dx = Image(x)
        y = Image(np.zeros(sizes_from("miopenGetPoolingForwardOutputDim", made, dx.shape), "f"))
        miopen.miopenPoolingForward(handle, made, ONE, *dx, ZERO, *y, 0, 0, 0)
        close(y.get(), expected.numpy())
    miopen.miopenSet2dPoolingDescriptor(made, 0, 1, 2, 0, 0, 1, 2)
    dx, y = Image(np.float32([[[[np.nan, 3]]]])), Image(np.zeros((1, 1, 1, 1), "f"))
    call, size = ("miopenPoolingForward", handle, made, ONE, *dx, ZERO, *y, 1), np.zeros(1, "Q")
    assert miopen.status(*call, 0, 0) == UNKNOWN_ERROR
    miopen.miopenPoolingGetWorkSpaceSizeV2(made, y.shape, size)
    miopen.call(*call, OnDevice(np.zeros(size, "B")), size[0])
    assert size == 1 and y.get() == 3


def case_softmax_and_sums():
    x = 50 * random(np.float32, 3, 13, 5, 7)
    miopen.miopenSoftmaxForward(handle, ONE, *Image(x), ZERO, *(y := Image(x * np.nan)))
    close(y.get(), exact(x).softmax(1).numpy())
    miopen.miopenSoftmaxForward_V2(handle, 2 * ONE, *Image(x), ONE, *(y := Image(x)), 2, 0)
    close(y.get(), 2 * exact(x).flatten(1).log_softmax(1).numpy().reshape(x.shape) + x)
    large = np.float32([[[[100, 1]]]])
    miopen.miopenSoftmaxForward_V2(handle, ONE, *Image(large), ZERO, *(y := Image(large)), 0, 0)
    np.testing.assert_array_equal(y.get().ravel(), [np.nan, 0])  # the fast form overflows
    bias = x[:1, :, :1, :1]
    flat = Image(bias)
    miopen.miopenSetTensorDescriptor(flat.shape, 1, 2, ints(1, 13), 0)
    assert (
        miopen.status("miopenConvolutionForwardBias", handle, ONE, *flat, ZERO, *Image(x))
        == UNKNOWN_ERROR
    )
    miopen.miopenConvolutionForwardBias(handle, ONE, *Image(bias), ZERO, *(y := Image(x, NHWC)))
    close(y.get(), x + bias)
    for code, operation in choose((3, np.maximum), (1, np.multiply), (2, np.minimum)):
        operands = (ONE, *Image(x), 2 * ONE, *Image(bias), -ONE, *(y := Image(x)))
        miopen.miopenOpTensor(handle, code, *operands)
        close(y.get(), operation(x, 2 * bias) - x)


run(globals())
