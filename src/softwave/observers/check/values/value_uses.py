"""What a library's operations do with values that may be undefined."""

from __future__ import annotations

import re
from enum import IntEnum

from softwave.observers.check.work import CheckedWork


class ValueUse(IntEnum):
    """`value_use` in native/definedness.h explains each."""

    COMPUTES = 0
    ONLY_COPIES = 1
    READS_OUT = 2
    MAY_COPY_JUNK = 3


# A correct program may move, convert or grow a tensor that it has not filled yet.
_COPYING = re.compile(
    r"aten::_*(to_copy|copy|copy_from|foreach_copy|clone|contiguous|cat|stack|repeat|flip|roll"
    r"|constant_pad_nd|index|index_select|index_copy|index_put|index_put_impl|gather|embedding"
    r"|take|put|scatter|masked_select|masked_scatter|index_fill|repeat_interleave"
    r"|(reflection|replication)_pad.d|masked_fill|where|tril|triu)_?|(hip|roc)blas.*(copy|swap).*"
)


def value_use(work: CheckedWork) -> ValueUse:
    name = (work.site.operation or "").partition(".")[0]
    if name == "aten::_local_scalar_dense":  # `item`, and a tensor in a condition
        return ValueUse.READS_OUT
    if not work.program:
        is_plain = work.is_fill or work.site.through_hip
        return ValueUse.ONLY_COPIES if is_plain else ValueUse.MAY_COPY_JUNK
    return ValueUse.ONLY_COPIES if _COPYING.fullmatch(name) else ValueUse.COMPUTES
