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
