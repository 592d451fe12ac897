"""The status that each of the runtime's exceptions becomes, by call and by release."""

from softwave import errors
from softwave.abi.parameters import NullArgument
from softwave.api.hip.status import Status
from softwave.codeobject.reading import UnreadableFile
from softwave.codeobject.target_id import NoCodeForGpu
from softwave.runtime import errors as refusals


class ForeignCodeObject(errors.CodeObjectError):
    """Code for another GPU came without a bundle around it."""


_Statuses = dict[type, Status]

_STATUSES: _Statuses = {
    NullArgument: Status.InvalidValue,
    MemoryError: Status.OutOfMemory,
    errors.OutOfMemoryError: Status.OutOfMemory,
    errors.SetupError: Status.NotInitialized,
    errors.UnsupportedError: Status.NotSupported,
    errors.CompileError: Status.InvalidImage,
    errors.CodeObjectError: Status.InvalidImage,
    UnreadableFile: Status.FileNotFound,
    NoCodeForGpu: Status.InvalidKernelFile,
    ForeignCodeObject: Status.NoBinaryForGpu,
    errors.KernelFault: Status.LaunchFailure,
    errors.MemoryFault: Status.IllegalAddress,
    errors.ObserverError: Status.Unknown,
    errors.LaunchError: Status.InvalidConfiguration,
    refusals.BadArguments: Status.InvalidValue,
    refusals.TooMuchLds: Status.InvalidValue,
    refusals.ExceedsLaunchBounds: Status.LaunchFailure,
    refusals.CooperativeGridTooLarge: Status.CooperativeLaunchTooLarge,
    refusals.AbandonedRecord: Status.LaunchFailure,
    refusals.GraphError: Status.InvalidValue,
    refusals.NotCapturable: Status.StreamCaptureUnsupported,
    refusals.CaptureInvalidated: Status.StreamCaptureInvalidated,
    refusals.CaptureUnjoined: Status.StreamCaptureUnjoined,
    refusals.ImplicitDependency: Status.StreamCaptureImplicit,
}
_BAD_SHAPES: _Statuses = dict.fromkeys(
    (refusals.EmptyLaunch, refusals.BlockTooLarge), Status.InvalidValue
)
_MODULE_LAUNCHES = "hipModuleLaunchKernel hipModuleLaunchCooperativeKernel"
_STUB_LAUNCHES = "hipLaunchKernel hipExtLaunchKernel hipLaunchKernelExC hipLaunchByPtr"
_STUB_QUERIES = """hipGetFuncBySymbol hipFuncSetAttribute hipOccupancyMaxPotentialBlockSize
    hipOccupancyMaxActiveBlocksPerMultiprocessor hipOccupancyAvailableDynamicSMemPerBlock
    hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags"""
_LOADS = """hipModuleLoad hipModuleLoadData hipModuleLoadDataEx hipModuleLoadFatBinary
    hipLibraryGetKernel hipLibraryGetKernelCount hipLibraryEnumerateKernels"""

# Each row has releases, calls (none means all) and their statuses. A later row wins.
_SPECIAL_CASES: tuple[tuple[tuple[int, ...], str, _Statuses], ...] = (
    ((5, 6), "", _BAD_SHAPES),
    ((7,), _MODULE_LAUNCHES, _BAD_SHAPES | {refusals.GridTooLarge: Status.InvalidValue}),
    (
        (5, 6, 7),
        "hipLaunchCooperativeKernel",
        {
            refusals.BlockTooLarge: Status.InvalidConfiguration,
            refusals.TooMuchLds: Status.CooperativeLaunchTooLarge,
        },
    ),
    # 7.2 itself crashes in such a launch. This is what 6.0 to 7.0 return.
    ((6, 7), _STUB_LAUNCHES, {NoCodeForGpu: Status.InvalidDeviceFunction}),
    ((5,), "", {NoCodeForGpu: Status.SharedObjectInitFailed}),
    ((5, 6, 7), _STUB_QUERIES, {NoCodeForGpu: Status.InvalidDeviceFunction}),
    ((5,), _LOADS, {NoCodeForGpu: Status.NoBinaryForGpu}),
    ((6,), _LOADS, {NoCodeForGpu: Status.InvalidValue}),
    ((7,), _LOADS, {NoCodeForGpu: Status.InvalidImage}),
)


def status_for(error: BaseException, call: str, release: int) -> Status | None:
    """Returns None for an exception that no call should raise."""
    statuses = _STATUSES
    for releases, calls, special in _SPECIAL_CASES:
        if release in releases and (not calls or call.removesuffix("_spt") in calls.split()):
            statuses = statuses | special
    return next((statuses[kind] for kind in type(error).__mro__ if kind in statuses), None)
