"""The host API of hipRAND and rocRAND, whose generators are the same objects."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from softwave.abi.parameters import Out
from softwave.api.hip.transfers import Directed, submit
from softwave.api.interfaces.catalog import library_version
from softwave.api.maths.arguments import (
    Failure,
    Handle,
    current_thread,
    require,
    require_as_amd,
    require_support,
)
from softwave.api.maths.library import F, MathLibrary, Member
from softwave.kernels import random
from softwave.kernels.operands import F32, F64, I32, Number
from softwave.kernels.random import Distribution, Request
from softwave.kernels.workspaces import workspace
from softwave.runtime.commands import Copy
from softwave.runtime.memory import Allocation
from softwave.runtime.stream import Stream

hiprand = MathLibrary(
    "hiprand",
    "hiprandStatus_t",
    "HIPRAND_STATUS_",
    """SUCCESS VERSION_MISMATCH=100 NOT_INITIALIZED ALLOCATION_FAILED TYPE_ERROR OUT_OF_RANGE
    LENGTH_NOT_MULTIPLE DOUBLE_PRECISION_REQUIRED LAUNCH_FAILURE=201 PREEXISTING_FAILURE
    INITIALIZATION_FAILED ARCH_MISMATCH INTERNAL_ERROR=999 NOT_IMPLEMENTED""",
    {
        Failure.HANDLE: "NOT_INITIALIZED",
        Failure.VALUE: "OUT_OF_RANGE",
        Failure.ENUMERATION: "TYPE_ERROR",
        Failure.UNSUPPORTED: "NOT_IMPLEMENTED",
        Failure.MEMORY: "ALLOCATION_FAILED",
        Failure.EXECUTION: "LAUNCH_FAILURE",
    },
)
hiprand.enumeration(
    "hiprandRngType_t",
    "HIPRAND_RNG_",
    """TEST PSEUDO_DEFAULT=400 PSEUDO_XORWOW PSEUDO_MRG32K3A PSEUDO_MTGP32 PSEUDO_MT19937
    PSEUDO_PHILOX4_32_10 QUASI_DEFAULT=500 QUASI_SOBOL32 QUASI_SCRAMBLED_SOBOL32 QUASI_SOBOL64
    QUASI_SCRAMBLED_SOBOL64""",
)
rocrand = MathLibrary(
    "rocrand",
    "rocrand_status",
    "ROCRAND_STATUS_",
    """SUCCESS VERSION_MISMATCH=100 NOT_CREATED ALLOCATION_FAILED TYPE_ERROR OUT_OF_RANGE
    LENGTH_NOT_MULTIPLE DOUBLE_PRECISION_REQUIRED LAUNCH_FAILURE INTERNAL_ERROR""",
    {
        Failure.HANDLE: "NOT_CREATED",
        Failure.VALUE: "OUT_OF_RANGE",
        Failure.ENUMERATION: "TYPE_ERROR",
        Failure.UNSUPPORTED: "INTERNAL_ERROR",
        Failure.MEMORY: "ALLOCATION_FAILED",
        Failure.EXECUTION: "LAUNCH_FAILURE",
    },
)
rocrand.enumeration(
    "rocrand_rng_type",
    "ROCRAND_RNG_",
    """PSEUDO_DEFAULT=400 PSEUDO_XORWOW PSEUDO_MRG32K3A PSEUDO_MTGP32 PSEUDO_PHILOX4_32_10
    PSEUDO_MRG31K3P PSEUDO_LFSR113 PSEUDO_MT19937 PSEUDO_THREEFRY2_32_20 PSEUDO_THREEFRY2_64_20
    PSEUDO_THREEFRY4_32_20 PSEUDO_THREEFRY4_64_20 QUASI_DEFAULT=500 QUASI_SOBOL32
    QUASI_SCRAMBLED_SOBOL32 QUASI_SOBOL64=504 QUASI_SCRAMBLED_SOBOL64""",
)
_ORDERS = """PSEUDO_BEST=100 PSEUDO_DEFAULT PSEUDO_SEEDED PSEUDO_LEGACY PSEUDO_DYNAMIC
    QUASI_DEFAULT=201"""
hiprand.enumeration("hiprandOrdering_t", "HIPRAND_ORDERING_", _ORDERS)
rocrand.enumeration("rocrand_ordering", "ROCRAND_ORDERING_", _ORDERS)
_generators = hiprand.handles("hiprandGenerator_t")
rocrand.accept(_generators, "rocrand_generator")
_ROCRAND_TYPES = {
    "hiprandGenerator_t": "rocrand_generator",
    "hiprandRngType_t": "rocrand_rng_type",
    "hiprandOrdering_t": "rocrand_ordering",
}
_GENERATOR = "hiprandGenerator_t generator"


def _in_both(hip_name: str, roc_name: str, parameters: str) -> Callable[[F], F]:
    """Declares a function in each library, from its two names and hipRAND's types."""

    def declare(function: F) -> F:
        in_rocrand = re.sub(r"hiprand\w+", lambda c_type: _ROCRAND_TYPES[c_type[0]], parameters)
        rocrand.function(f"rocrand_{roc_name}({in_rocrand})")(function)
        return hiprand.function(f"hiprand{hip_name}({parameters})")(function)

    return declare


@dataclass(eq=False)
class Generator(Handle):
    is_philox: bool = False
    to_host: bool = False
    seed: int = 0
    offset: int = 0
    position: int | None = None  # None until the seed and offset have been applied
    states: Allocation | None = None

    def prepare(self, stream: Stream) -> int:
        """Applies the seed and offset if they are new, and returns the position."""
        device = stream.device
        if not self.is_philox:
            if not self.states or device.address_space.find(self.states.address) is not self.states:
                self.states = device.memory.allocate(random.XORWOW_BYTES, internal=True)
                self.position = None
            if self.position is None:
                random.seed_xorwow(stream, self.states.address, self.seed, self.offset)
        if self.position is None:
            self.position = self.offset
        return self.position

    def generate(self, request: Request) -> None:
        if not (request.size and request.address):  # as in rocRAND, that only applies the seed
            self.prepare(self.stream)
            return
        stream, to, size = self.stream, request.address, request.size * request.number.size
        require(size < 1 << 48, "that is more than any memory holds")
        position = self.prepare(stream)
        request = request._replace(skew=to // request.number.size % 4)
        if self.to_host:
            request = request._replace(address=workspace(stream, size, "results"))
        if self.states:
            self.position = random.xorwow(stream, request, self.states.address, position)
        else:
            self.position = random.philox(stream, request, self.seed, position)
        if self.to_host:
            submit(current_thread(), Directed(Copy.linear(to, request.address, size)), stream)
            stream.synchronize()


@_in_both(
    "CreateGenerator", "create_generator", "out hiprandGenerator_t* made, hiprandRngType_t kind"
)
def _create(made: Out, kind: Member, to_host: bool = False) -> None:
    require(kind.name != "TEST", "that is no type of generator", Failure.ENUMERATION)
    is_philox = kind.name == "PSEUDO_PHILOX4_32_10"
    offered = is_philox or kind.name in ("PSEUDO_DEFAULT", "PSEUDO_XORWOW")
    require_support(offered, f"a {kind.name} generator, only with XORWOW and Philox")
    made.set(_generators.of(Generator(is_philox=is_philox, to_host=to_host)))


@_in_both(
    "CreateGeneratorHost",
    "create_generator_host",
    "out hiprandGenerator_t* made, hiprandRngType_t kind",
)
def _create_for_host(made: Out, kind: Member) -> None:
    _create(made, kind, to_host=True)


@_in_both("DestroyGenerator", "destroy_generator", _GENERATOR)
def _destroy(generator: Generator) -> None:
    _generators.discard(generator)
    generator.workspaces.free()
    if states := generator.states:
        current_thread().process.platform.device_of(states).memory.free(states)


@_in_both("SetStream", "set_stream", f"{_GENERATOR}, hipStream_t stream")
def _set_stream(generator: Generator, stream: int) -> None:
    generator.set_stream(stream)


@_in_both("SetPseudoRandomGeneratorSeed", "set_seed", f"{_GENERATOR}, unsigned long long seed")
def _set_seed(generator: Generator, seed: int) -> None:
    generator.seed, generator.position = seed, None


@_in_both("SetGeneratorOffset", "set_offset", f"{_GENERATOR}, unsigned long long offset")
def _set_offset(generator: Generator, offset: int) -> None:
    generator.offset, generator.position = offset, None


@_in_both("SetGeneratorOrdering", "set_ordering", f"{_GENERATOR}, hiprandOrdering_t order")
def _set_ordering(generator: Generator, order: Member) -> None:
    require(order.name.startswith("PSEUDO"), "that order is for quasi-random generators")
    is_missing = order.name == "PSEUDO_SEEDED" and generator.is_philox
    is_missing |= order.name == "PSEUDO_DYNAMIC" and generator.to_host
    require_as_amd(not is_missing, "OUT_OF_RANGE", f"this generator has no {order.name} order")
    generator.position = None


@_in_both("GenerateSeeds", "initialize_generator", _GENERATOR)
def _generate_seeds(generator: Generator) -> None:
    generator.prepare(generator.stream)


@_in_both("GetVersion", "get_version", "out int* version")
def _version(version: Out) -> None:
    """Reports rocRAND's version, as hipRAND does."""
    major, minor, patch = library_version("rocrand")
    version.set(major * 100_000 + minor * 100 + patch)


def _declare(name: str, distribution: Distribution, number: Number, c_type: str) -> None:
    shape = f", {c_type} mean, {c_type} deviation" if distribution >= Distribution.NORMAL else ""
    words = re.sub("[A-Z]", r"_\g<0>", name).lower()

    @_in_both(
        f"Generate{name}", f"generate{words}", f"{_GENERATOR}, {c_type}* output, size_t n{shape}"
    )
    def generate(generator: Generator, output: int, n: int, *moments: float) -> None:
        mean, deviation = moments or (0.0, 1.0)
        generator.generate(Request(distribution, number, output, n, mean, deviation))


_declare("", Distribution.BITS, I32, "unsigned")
for _name, _distribution in zip(
    ("Uniform", "Normal", "LogNormal"), list(Distribution)[1:], strict=True
):
    _declare(_name, _distribution, F32, "float")
    _declare(f"{_name}Double", _distribution, F64, "double")
