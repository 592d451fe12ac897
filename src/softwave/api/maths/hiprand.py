"""hipRAND's host API."""

from dataclasses import dataclass

from softwave.abi.parameters import Out
from softwave.api.hip.transfers import Directed, submit
from softwave.api.maths.arguments import (
    Failure,
    Handle,
    current_thread,
    require,
    require_as_amd,
    require_support,
)
from softwave.api.maths.library import MathLibrary, Member
from softwave.kernels import random
from softwave.kernels.operands import F32, F64, I32, Number
from softwave.kernels.random import Distribution, Request
from softwave.kernels.workspaces import workspace
from softwave.runtime.commands import Copy
from softwave.runtime.memory import Allocation
from softwave.runtime.stream import Stream

library = MathLibrary(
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
library.enumeration(
    "hiprandRngType_t",
    "HIPRAND_RNG_",
    """TEST PSEUDO_DEFAULT=400 PSEUDO_XORWOW PSEUDO_MRG32K3A PSEUDO_MTGP32 PSEUDO_MT19937
    PSEUDO_PHILOX4_32_10 QUASI_DEFAULT=500 QUASI_SOBOL32 QUASI_SCRAMBLED_SOBOL32 QUASI_SOBOL64
    QUASI_SCRAMBLED_SOBOL64""",
)
library.enumeration(
    "hiprandOrdering_t",
    "HIPRAND_ORDERING_",
    "PSEUDO_BEST=100 PSEUDO_DEFAULT PSEUDO_SEEDED PSEUDO_LEGACY PSEUDO_DYNAMIC QUASI_DEFAULT=201",
)
_generators = library.handles("hiprandGenerator_t")
_GENERATOR = "hiprandGenerator_t generator"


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


@library.function("hiprandCreateGenerator(out hiprandGenerator_t* made, hiprandRngType_t kind)")
def _create(made: Out, kind: Member, to_host: bool = False) -> None:
    is_philox = kind.name == "PSEUDO_PHILOX4_32_10"
    offered = is_philox or kind.name in ("PSEUDO_DEFAULT", "PSEUDO_XORWOW")
    require_support(offered, f"HIPRAND_RNG_{kind.name}: use XORWOW or Philox")
    made.set(_generators.of(Generator(is_philox=is_philox, to_host=to_host)))


@library.function("hiprandCreateGeneratorHost(out hiprandGenerator_t* made, hiprandRngType_t kind)")
def _create_for_host(made: Out, kind: Member) -> None:
    _create(made, kind, to_host=True)


@library.function(f"hiprandDestroyGenerator({_GENERATOR})")
def _destroy(generator: Generator) -> None:
    _generators.discard(generator)
    generator.workspaces.free()
    if states := generator.states:
        current_thread().process.platform.device_of(states).memory.free(states)


@library.function(f"hiprandSetStream({_GENERATOR}, hipStream_t stream)")
def _set_stream(generator: Generator, stream: int) -> None:
    generator.set_stream(stream)


@library.function(f"hiprandSetPseudoRandomGeneratorSeed({_GENERATOR}, unsigned long long seed)")
def _set_seed(generator: Generator, seed: int) -> None:
    generator.seed, generator.position = seed, None


@library.function(f"hiprandSetGeneratorOffset({_GENERATOR}, unsigned long long offset)")
def _set_offset(generator: Generator, offset: int) -> None:
    generator.offset, generator.position = offset, None


@library.function(f"hiprandSetGeneratorOrdering({_GENERATOR}, hiprandOrdering_t order)")
def _set_ordering(generator: Generator, order: Member) -> None:
    require(order.name.startswith("PSEUDO"), "that order is for quasi-random generators")
    is_missing = order.name == "PSEUDO_SEEDED" and generator.is_philox
    is_missing |= order.name == "PSEUDO_DYNAMIC" and generator.to_host
    require_as_amd(not is_missing, "OUT_OF_RANGE", f"this generator has no {order.name} order")
    generator.position = None


@library.function(f"hiprandGenerateSeeds({_GENERATOR})")
def _generate_seeds(generator: Generator) -> None:
    generator.prepare(generator.stream)


@library.function("hiprandGetVersion(out int* version)")
def _version(version: Out) -> None:
    version.set(300000)


def _declare(name: str, distribution: Distribution, number: Number, c_type: str) -> None:
    shape = f", {c_type} mean, {c_type} deviation" if distribution >= Distribution.NORMAL else ""

    @library.function(f"hiprandGenerate{name}({_GENERATOR}, {c_type}* output, size_t n{shape})")
    def generate(generator: Generator, output: int, n: int, *moments: float) -> None:
        mean, deviation = moments or (0.0, 1.0)
        generator.generate(Request(distribution, number, output, n, mean, deviation))


_declare("", Distribution.BITS, I32, "unsigned")
for _name, _distribution in zip(
    ("Uniform", "Normal", "LogNormal"), list(Distribution)[1:], strict=True
):
    _declare(_name, _distribution, F32, "float")
    _declare(f"{_name}Double", _distribution, F64, "double")
