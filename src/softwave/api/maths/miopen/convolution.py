"""Convolution in two dimensions."""

from dataclasses import astuple, dataclass
from typing import Any

from softwave.abi.parameters import Out
from softwave.api.maths.arguments import (
    Handle,
    read_integers,
    require,
    require_as_amd,
    require_support,
    write_host,
)
from softwave.api.maths.library import Member
from softwave.api.maths.miopen.descriptors import (
    OUT_SIZES,
    Description,
    MiopenHandle,
    declare,
    declare_object,
    layouts_of,
    report,
    require_alike,
)
from softwave.api.maths.miopen.layers import read_factors, require_bias, require_no_scaling
from softwave.kernels.layers import convolve
from softwave.kernels.tensors import Activation, Epilogue, Tensor, Window
from softwave.runtime.stream import Event, Stream

CONVOLUTION = "miopenConvolutionDescriptor_t convolution"
IMPLICIT_GEMM = 5
_INPUTS = f"Tensor x_shape, const void* x, Tensor w_shape, const void* w, {CONVOLUTION}"
_PROBLEM = f"Handle handle, Tensor w, Tensor x, {CONVOLUTION}, Tensor y"
_SOLUTION = 1
_WORKSPACE = "void* workspace, size_t workspace_size"


@dataclass(eq=False)
class Convolution:
    padding: tuple[int, ...] = (0, 0)
    strides: tuple[int, ...] = (1, 1)
    dilations: tuple[int, ...] = (1, 1)
    groups: int = 1

    def window(self, w: Tensor) -> Window:
        return Window(w.sizes[2:], self.padding, self.strides, self.dilations)

    def output_sizes(self, x: Tensor, w: Tensor) -> tuple[int, ...]:
        fits = x.sizes[1] == w.sizes[1] * self.groups and not w.sizes[0] % self.groups
        require(fits and x.number == w.number, "the filters do not fit the input")
        plane = self.window(w).output_sizes(x.sizes[2:])
        require(0 < min(plane) <= max(plane) < 2**31, "the output would be empty or too large")
        return x.sizes[0], w.sizes[0], *plane

    def problem(self, *shapes: Description) -> tuple[object, ...]:
        """Checks x, w and y. Returns what MIOpen tells one convolution from another by."""
        require(all(len(each.sizes) == 4 for each in shapes), "a tensor has not four dimensions")
        x, w, y = (each.shape for each in shapes)
        require_alike(x, y, self.output_sizes(x, w))
        layouts = layouts_of(x, w, y)
        require_as_amd(layouts, "UnknownError", "x, w and y must all be NCHW, or all NHWC")
        return astuple(self), x.number, x.sizes, w.sizes, min(layouts)

    def run(self, stream: Stream, y: Tensor, x: Tensor, w: Tensor, epilogue: Epilogue) -> None:
        require_alike(x, y, self.output_sizes(x, w))
        convolve(stream, y, x, w, self.window(w), epilogue)


declare_object("ConvolutionDescriptor", "miopenConvolutionDescriptor_t", Convolution)


@declare(f"""InitConvolutionDescriptor({CONVOLUTION}, miopenConvolutionMode_t mode, int pad_h,
    int pad_w, int stride_h, int stride_w, int dilation_h, int dilation_w)""")
def _initialise(convolution: Convolution, mode: Member, *numbers: int) -> None:
    require_support(mode.name != "Transpose", "miopenTranspose")
    require(min(numbers[2:]) > 0 <= min(numbers[:2]), "a padding, stride or dilation is too small")
    convolution.padding, convolution.strides = numbers[:2], numbers[2:4]
    convolution.dilations, convolution.groups = numbers[4:], 1


@declare(f"""InitConvolutionNdDescriptor({CONVOLUTION}, int rank, const int* padding,
    const int* strides, const int* dilations, miopenConvolutionMode_t mode)""")
def _initialise_from_arrays(convolution: Convolution, rank: int, *given: Any) -> None:
    require_support(rank == 2, f"{rank} dimensions")
    _initialise(convolution, given[3], *(n for array in given[:3] for n in read_integers(array, 2)))


@declare(f"SetConvolutionGroupCount({CONVOLUTION}, int groups)")
def _set_groups(convolution: Convolution, groups: int) -> None:
    require(groups > 0, "the group count is below one")
    convolution.groups = groups


@declare(f"GetConvolutionForwardOutputDim({CONVOLUTION}, Tensor x, Tensor w_shape, {OUT_SIZES})")
def _output_sizes(convolution: Convolution, x: Description, w: Description, *sizes: Out) -> None:
    report(sizes, convolution.output_sizes(x.shape, w.shape))


@declare(f"""GetConvolutionNdForwardOutputDim({CONVOLUTION}, Tensor x, Tensor w, out int* rank,
    int* sizes)""")
def _output_array(
    convolution: Convolution, x: Description, w: Description, rank: Out, sizes: int
) -> None:
    write_host(sizes, "4i", *convolution.output_sizes(x.shape, w.shape))
    rank.set(4)


@declare(f"""ConvolutionForwardGetSolutionWorkspaceSize({_PROBLEM}, size_t solution,
    out size_t* size)""")
def _solution_workspace_size(handle: Handle, *given: Any) -> None:
    require(given[-2] == _SOLUTION, "there is no such solution")
    given[-1].set(0)


@declare(f"""ConvolutionForwardGetWorkSpaceSize({_PROBLEM}, out size_t* size)""")
def _workspace_size(handle: Handle, *given: Any) -> None:
    given[-1].set(0)


@declare(f"""FindConvolutionForwardAlgorithm(Handle handle, {_INPUTS}, Tensor y_shape, void* y,
    int most, out int* count, miopenConvAlgoPerf_t* results, {_WORKSPACE}, bool exhaustive)""")
def _find(handle: MiopenHandle, *given: Any) -> None:
    """Reports the only algorithm. As in MIOpen, timing it overwrites y."""
    x_shape, x, w_shape, w, convolution, y_shape, y, most, count, results = given[:10]
    require(most > 0, "no algorithm is asked for")
    problem, stream = convolution.problem(x_shape, w_shape, y_shape), handle.stream
    ends = Event(stream.device), Event(stream.device)
    for end in ends:  # the first run compiles the kernel
        convolution.run(stream, y_shape.at(y), x_shape.at(x), w_shape.at(w), Epilogue())
        stream.record(end)
    stream.synchronize()
    write_host(results, "ifQ", IMPLICIT_GEMM, ends[1].nanoseconds_since(ends[0]) / 1e6, 0)
    count.set(1)
    handle.prepared.add(problem)


@declare(f"""ConvolutionForward(Handle handle, const void* alpha, {_INPUTS},
    miopenConvFwdAlgorithm_t algorithm, const void* beta, Tensor y_shape, void* y, {_WORKSPACE})""")
def _forward(handle: MiopenHandle, *given: Any) -> None:
    alpha, x_shape, x, w_shape, w, convolution, algorithm, beta, y_shape, y = given[:10]
    problem = convolution.problem(x_shape, w_shape, y_shape)
    require_no_scaling(alpha, beta, "NotImplemented")
    require_as_amd(
        problem in handle.prepared and algorithm == IMPLICIT_GEMM,
        "UnknownError",
        "first call miopenFindConvolutionForwardAlgorithm with this handle and these descriptors, "
        "and pass an algorithm that it returns",
    )
    convolution.run(handle.stream, y_shape.at(y), x_shape.at(x), w_shape.at(w), Epilogue())


@declare(f"""ConvolutionBiasActivationForward(Handle handle, const void* alpha, {_INPUTS},
    miopenConvFwdAlgorithm_t algorithm, {_WORKSPACE}, const void* z_factor, Tensor z_shape,
    const void* z, Tensor bias_shape, const void* bias, miopenActivationDescriptor_t activation,
    Tensor y_shape, void* y)""")
def _forward_and_activate(handle: Handle, *given: Any) -> None:
    alpha, x_shape, x, w_shape, w, convolution = given[:6]
    z_factor, _, _, bias_shape, bias, activation, y_shape, y = given[9:]
    is_relu = activation.epilogue.activation is Activation.RELU
    require_as_amd(is_relu, "NotImplemented", "the activation must be miopenActivationRELU")
    convolution.problem(x_shape, w_shape, y_shape)
    is_nhwc = "NHWC" in layouts_of(x_shape.shape, w_shape.shape, y_shape.shape)
    require_as_amd(is_nhwc, "UnsupportedOp", "the tensors must be NHWC; for NCHW use a fusion plan")
    require_support(read_factors(alpha, z_factor) == (1, 0), "an alpha other than 1, or a z")
    out = y_shape.at(y)
    require_bias(bias_shape.at(bias), out)
    epilogue = activation.epilogue._replace(bias=bias)
    convolution.run(handle.stream, out, x_shape.at(x), w_shape.at(w), epilogue)


@declare(f"ConvolutionForwardGetSolutionCount({_PROBLEM}, out size_t* count)")
def _count_solutions(handle: Handle, *given: Any) -> None:
    w, x, convolution, y, count = given
    convolution.problem(x, w, y)
    count.set(1)


@declare(f"""ConvolutionForwardGetSolution({_PROBLEM}, size_t most, out size_t* count,
    miopenConvSolution_t* solutions)""")
def _get_solutions(handle: Handle, *given: Any) -> None:
    """Reports the only solution. Its negative time says that nothing was measured."""
    *problem, most, count, solutions = given
    require(most, "no solution is asked for")
    _count_solutions(handle, *problem, count)
    write_host(solutions, "fQQi", -1.0, 0, _SOLUTION, IMPLICIT_GEMM)


@declare(f"ConvolutionForwardCompileSolution({_PROBLEM}, size_t solution)")
def _compile_solution(handle: MiopenHandle, *given: Any) -> None:
    """Notes that the solution is prepared. Its first run compiles it."""
    w, x, convolution, y, solution = given
    require(solution == _SOLUTION, "there is no such solution")
    handle.prepared.add(convolution.problem(x, w, y))


@declare(f"""ConvolutionForwardImmediate(Handle handle, Tensor w_shape, const void* w,
    Tensor x_shape, const void* x, {CONVOLUTION}, Tensor y_shape, void* y, {_WORKSPACE},
    size_t solution)""")
def _forward_at_once(handle: MiopenHandle, *given: Any) -> None:
    w_shape, w, x_shape, x, convolution, y_shape, y, _, _, solution = given
    _compile_solution(handle, w_shape, x_shape, convolution, y_shape, solution)
    convolution.run(handle.stream, y_shape.at(y), x_shape.at(x), w_shape.at(w), Epilogue())
