"""The types and descriptions of the records' fields, which become their JSON Schemas."""

from typing import Annotated

from msgspec import Meta

# The bounds keep out NaN and the infinities, which JSON lacks, and sums that would overflow.
Integer = Annotated[int, Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
Count = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
Real = Annotated[float, Meta(gt=-1e30, lt=1e30)]
Number = Integer | Real  # an integer stays one when it is read and written again


def doc(description: str) -> Meta:
    return Meta(description=description)


# Fields that several records have.
File = Annotated[str | None, doc("The source file, as the debug information names it")]
Line = Annotated[int | None, doc("The line in the source file, from 1")]
GpuId = Annotated[Count, doc("A position in `gpus`")]
KernelId = Annotated[Count, doc("A position in `kernels`")]
ProfileId = Annotated[Count, doc("A position in `profiles`")]
ProcessId = Annotated[Count, doc("The ID of the host's process")]
ThreadId = Annotated[Count, doc("The ID of the host's thread")]
Time = Annotated[Integer, doc("Modelled nanoseconds from the start of the run")]
BuiltIn = Annotated[bool, doc("Whether the kernel is softwave's stand-in for one of AMD's")]
