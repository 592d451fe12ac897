"""The start-up calls of libraries that compute nothing here.

Programs make handles and ask for versions whether or not they go on to use a library, so those
calls succeed. rocSPARSE's are in `sparse.handles`.
"""

from softwave.abi.parameters import Out
from softwave.api.maths.arguments import Failure, Handle, require, require_pointers
from softwave.api.maths.common import (
    declare_lifetime,
    declare_stream,
    declare_version_code,
    declare_version_size,
    declare_version_string,
)
from softwave.api.maths.library import MathLibrary
from softwave.runtime.host_memory import lasting_text

_HIP_FAILURES = {
    Failure.HANDLE: "NOT_INITIALIZED",
    Failure.VALUE: "INVALID_VALUE",
    Failure.EXECUTION: "INTERNAL_ERROR",
}
_HIP_STATUSES = "SUCCESS NOT_INITIALIZED INVALID_VALUE=3 INTERNAL_ERROR={}"

rocfft = MathLibrary(
    "rocfft",
    "rocfft_status",
    "rocfft_status_",
    "success failure invalid_arg_value",
    {Failure.VALUE: "failure", Failure.SIZE: "invalid_arg_value"},
)
declare_version_string(rocfft)


@rocfft.function("rocfft_setup()")
@rocfft.function("rocfft_cleanup()")
def _set_up() -> None:
    """Does nothing, as there is no state."""


rocsolver = MathLibrary(
    "rocsolver",
    "rocblas_status",
    "rocblas_status_",
    "success invalid_pointer=3 invalid_size internal_error=6",
    {
        Failure.VALUE: "invalid_pointer",
        Failure.SIZE: "invalid_size",
        Failure.EXECUTION: "internal_error",
    },
)
declare_version_size(rocsolver)
declare_version_string(rocsolver)

hipsolver = MathLibrary(
    "hipsolver",
    "hipsolverStatus_t",
    "HIPSOLVER_STATUS_",
    _HIP_STATUSES.format("6 HANDLE_IS_NULLPTR=9"),
    _HIP_FAILURES | {Failure.POINTER: "HANDLE_IS_NULLPTR"},
)
_dense, _sparse = hipsolver.handles("hipsolverHandle_t"), hipsolver.handles("hipsolverSpHandle_t")
for _names in ("hipsolver{}", "hipsolverDn{}"):
    declare_lifetime(hipsolver, _names, "hipsolverHandle_t", _dense, Handle)
    declare_stream(hipsolver, f"{_names}Stream", "hipsolverHandle_t")
declare_lifetime(hipsolver, "hipsolverSp{}", "hipsolverSpHandle_t", _sparse, Handle)
hipsolver.function("hipsolverSpSetStream(hipsolverSpHandle_t handle, hipStream_t stream)")(
    Handle.set_stream
)

hipblaslt = MathLibrary(
    "hipblaslt", "hipblasStatus_t", "HIPBLAS_STATUS_", _HIP_STATUSES.format(6), _HIP_FAILURES
)
_LT_HANDLE = "hipblasLtHandle_t"
declare_lifetime(hipblaslt, "hipblasLt{}", _LT_HANDLE, hipblaslt.handles(_LT_HANDLE), Handle)
declare_version_code(hipblaslt, "hipblasLtGetVersion", "hipblasLtGetGitRevision", _LT_HANDLE)

hipsparselt = MathLibrary(
    "hipsparselt", "hipsparseStatus_t", "HIPSPARSE_STATUS_", _HIP_STATUSES.format(7), _HIP_FAILURES
)


@hipsparselt.function("hipsparseLtInit(hipsparseLtHandle_t* handle)")
@hipsparselt.function("hipsparseLtDestroy(const hipsparseLtHandle_t* handle)")
def _accept_handle(address: int) -> None:
    """Leaves the handle as it is: it lies in the program's memory, and nothing reads it."""
    require_pointers(address)


@hipsparselt.function("hipsparseLtGetVersion(const hipsparseLtHandle_t* handle, out int* version)")
def _sparse_version(handle: int, version: Out) -> None:
    version.set(hipsparselt.version_code())


hipsparselt.convert("hipLibraryPropertyType", int)


@hipsparselt.function("hipsparseLtGetProperty(hipLibraryPropertyType type, out int* value)")
def _sparse_property(part: int, value: Out) -> None:
    require(part in range(3), "there is no such property")
    value.set(hipsparselt.own_version()[part])


rccl = MathLibrary(
    "rccl",
    "ncclResult_t",
    "nccl",
    "Success InternalError=3 InvalidArgument",
    {Failure.VALUE: "InvalidArgument", Failure.EXECUTION: "InternalError"},
)
_RCCL_RESULTS = (
    *("no error", "unhandled cuda error", "unhandled system error", "internal error"),
    *("invalid argument", "invalid usage", "remote error", "operation in progress"),
    "unknown result code",
)


@rccl.function("ncclGetVersion(out int* version)")
def _rccl_version(version: Out) -> None:
    major, minor, patch = rccl.own_version()
    version.set(major * 10_000 + minor * 100 + patch)


@rccl.function("ncclGetErrorString(ncclResult_t result)", "const char*")
def _rccl_result(result: int) -> int:
    return lasting_text(_RCCL_RESULTS[result if result in range(len(_RCCL_RESULTS)) else -1])


@rccl.function("ncclGetLastError(struct ncclComm* communicator)", "const char*")
def _rccl_last_error(communicator: int) -> int:
    return lasting_text("softwave's RCCL is only an interface")
