"""Fusion plans: a convolution, a bias, a normalisation and an activation, as one kernel."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

from softwave.abi.parameters import Out
from softwave.api.maths.arguments import (
    Handle,
    require,
    require_as_amd,
    require_pointers,
    require_support,
)
from softwave.api.maths.library import Member
from softwave.api.maths.miopen.convolution import CONVOLUTION, IMPLICIT_GEMM, Convolution
from softwave.api.maths.miopen.descriptors import (
    Description,
    declare,
    declare_object,
    layouts_of,
    library,
)
from softwave.api.maths.miopen.layers import (
    COEFFICIENTS,
    normalised_axes,
    require_bias,
    require_statistics,
)
from softwave.kernels.layers import CHANNELS, pointwise
from softwave.kernels.operands import F32
from softwave.kernels.tensors import Activation, Epilogue, Tensor, packed_strides


class Stage(IntEnum):
    """The kinds of step, in the order that a plan must keep."""

    CONVOLUTION = 0
    BIAS = 1
    NORMALISATION = 2
    ACTIVATION = 3


@dataclass(eq=False)
class Step:
    stage: Stage


@dataclass(eq=False)
class Arguments:
    """A plan's arguments: for each step, the address of the filters or fields of the epilogue."""

    given: dict[Step, dict[str, Any]] = field(default_factory=dict)


@dataclass(eq=False)
class Plan:
    source: Tensor
    result: Tensor  # of the steps so far
    steps: list[Step] = field(default_factory=list)
    convolution: tuple[Convolution, Tensor] | None = None
    axes: slice = field(default_factory=lambda: CHANNELS)
    activation: Activation = Activation.SAME
    is_compiled: bool = False

    def add(self, stage: Stage, made: Out) -> None:
        in_order = not self.steps or self.steps[-1].stage < stage
        require_support(in_order, "steps in any order but convolution, bias, normalise, activate")
        self.steps.append(step := Step(stage))
        self.is_compiled = False
        made.set(_steps.of(step))


_plans = library.handles("miopenFusionPlanDescriptor_t")
_steps = library.handles("miopenFusionOpDescriptor_t")
declare_object("OperatorArgs", "miopenOperatorArgs_t", Arguments)
_PLAN = "miopenFusionPlanDescriptor_t plan"
_NEW_STEP = f"{_PLAN}, out miopenFusionOpDescriptor_t* made"
# As in MIOpen, alpha and beta have no effect.
_SETTING = """miopenOperatorArgs_t arguments, miopenFusionOpDescriptor_t step, const void* alpha,
    const void* beta"""


@declare("""CreateFusionPlan(out miopenFusionPlanDescriptor_t* made,
    miopenFusionDirection_t direction, Tensor x)""")
def _create(made: Out, direction: Member, x: Description) -> None:
    require_support(direction.name == "VerticalFusion", "horizontal fusion")
    made.set(_plans.of(Plan(x.shape, x.shape)))


@declare(f"DestroyFusionPlan({_PLAN})")
def _destroy(plan: Plan) -> None:
    _plans.discard(plan)
    for step in plan.steps:
        _steps.discard(step)


@declare(f"CreateOpConvForward({_NEW_STEP}, {CONVOLUTION}, Tensor w)")
def _add_convolution(plan: Plan, made: Out, convolution: Convolution, w: Description) -> None:
    sizes = convolution.output_sizes(plan.source, w.shape)
    plan.add(Stage.CONVOLUTION, made)
    plan.convolution = replace(convolution), w.shape
    _, channels, rows, columns = sizes
    steps = packed_strides(sizes)
    if "NCHW" not in layouts_of(plan.source):
        steps = (rows * columns * channels, 1, columns * channels, channels)
    plan.result = plan.result._replace(sizes=sizes, strides=steps)


@declare(f"CreateOpBiasForward({_NEW_STEP}, Tensor bias)")
def _add_bias(plan: Plan, made: Out, bias: Description) -> None:
    require_bias(bias.shape, plan.result)
    plan.add(Stage.BIAS, made)


@declare(f"CreateOpBatchNormInference({_NEW_STEP}, miopenBatchNormMode_t mode, Tensor statistics)")
def _add_normalisation(plan: Plan, made: Out, mode: Member, statistics: Description) -> None:
    axes = normalised_axes(mode)
    require_support(axes == CHANNELS or not plan.steps, "miopenBNPerActivation after another step")
    require_statistics(statistics.shape, plan.result, axes)
    plan.add(Stage.NORMALISATION, made)
    plan.axes = axes


@declare(f"CreateOpActivationForward({_NEW_STEP}, miopenActivationMode_t mode)")
def _add_activation(plan: Plan, made: Out, mode: int) -> None:
    plan.add(Stage.ACTIVATION, made)
    plan.activation = Activation(mode)


@declare(f"FusionPlanGetOp({_PLAN}, int index, out miopenFusionOpDescriptor_t* step)")
def _get_step(plan: Plan, index: int, step: Out) -> None:
    require(0 <= index < len(plan.steps), f"the plan has no step {index}")
    step.set(_steps.of(plan.steps[index]))


@declare(f"CompileFusionPlan(Handle handle, {_PLAN})")
def _compile(handle: Handle, plan: Plan) -> None:
    """Refuses what MIOpen has no kernel for. The first run compiles ours."""
    require(plan.steps, "the plan is empty")
    stages = [step.stage for step in plan.steps]
    if plan.convolution:
        fits = Stage.NORMALISATION not in stages or plan.source.number == F32
        require_as_amd(fits, "UnsupportedOp", "a convolution and a normalisation fuse only in f32")
        fits = bool(layouts_of(plan.source, plan.convolution[1]))
        require_as_amd(fits, "UnsupportedOp", "x and the filters must both be NCHW, or both NHWC")
    else:
        reason = "a plan starts with a convolution, or is a normalisation and an activation"
        require_as_amd(stages == [Stage.NORMALISATION, Stage.ACTIVATION], "UnsupportedOp", reason)
    plan.is_compiled = True


def _is_described_as(tensor: Tensor, expected: Tensor) -> bool:
    return tensor._replace(address=0).broadcast() == expected.broadcast()


@declare(f"""FusionPlanGetWorkSpaceSize(Handle handle, {_PLAN}, out size_t* size,
    miopenConvFwdAlgorithm_t algorithm)""")
def _workspace_size(handle: Handle, plan: Plan, size: Out, algorithm: int) -> None:
    size.set(0)


@declare(f"""FusionPlanConvolutionGetAlgo({_PLAN}, int most, out int* count,
    out miopenConvFwdAlgorithm_t* algorithms)""")
def _get_algorithms(plan: Plan, most: int, count: Out, algorithms: Out) -> None:
    require(most > 0, "no algorithm is asked for")
    algorithms.set(IMPLICIT_GEMM)
    count.set(1)


@declare(f"FusionPlanConvolutionSetAlgo({_PLAN}, miopenConvFwdAlgorithm_t algorithm)")
def _set_algorithm(plan: Plan, algorithm: int) -> None:
    """Does nothing, as there is only one algorithm."""


def _set(stage: Stage, given: tuple[Any, ...], **fields: object) -> None:
    arguments, step = given[:2]
    require(step.stage is stage, "the step is of another kind")
    arguments.given[step] = fields


@declare(f"SetOpArgsConvForward({_SETTING}, const void* w)")
def _set_filters(*given: Any) -> None:
    require_pointers(given[-1])
    _set(Stage.CONVOLUTION, given, filters=given[-1])


@declare(f"SetOpArgsBiasForward({_SETTING}, const void* bias)")
def _set_bias(*given: Any) -> None:
    require_pointers(given[-1])
    _set(Stage.BIAS, given, bias=given[-1])


@declare(f"""SetOpArgsBatchNormInference({_SETTING}, const void* scale, const void* shift,
    const void* mean, const void* variance, double epsilon)""")
def _set_normalisation(*given: Any) -> None:
    require_pointers(*given[-5:-1])
    _set(Stage.NORMALISATION, given, normalisation=given[-5:-1], epsilon=given[-1])


@declare(f"SetOpArgsActivForward({_SETTING}, {COEFFICIENTS})")
def _set_activation(*given: Any) -> None:
    _set(Stage.ACTIVATION, given, coefficients=given[-3:])


@declare(f"""ExecuteFusionPlan(Handle handle, {_PLAN}, Tensor x_shape, const void* x,
    Tensor y_shape, void* y, miopenOperatorArgs_t arguments)""")
def _execute(handle: Handle, plan: Plan, *given: Any) -> None:
    x_shape, x, y_shape, y, arguments = given
    source, out = x_shape.at(x), y_shape.at(y)
    fits = _is_described_as(source, plan.source) and _is_described_as(out, plan.result)
    require_as_amd(fits, "BadParm", "x and y need the plan's type, sizes and strides")
    require_as_amd(plan.is_compiled, "BadParm", "call miopenCompileFusionPlan after the last step")
    require(arguments.given.keys() >= set(plan.steps), "a step has no arguments")
    fields = {key: value for step in plan.steps for key, value in arguments.given[step].items()}
    filters = fields.pop("filters", 0)
    epilogue = Epilogue(activation=plan.activation, **fields)
    if plan.convolution:
        convolution, w = plan.convolution
        convolution.run(handle.stream, out, source, w._replace(address=filters), epilogue)
    else:
        pointwise(handle.stream, out, source, epilogue, plan.axes)
