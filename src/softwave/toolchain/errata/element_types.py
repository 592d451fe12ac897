"""Keeps LLVM from taking `p[i]` and `((T *)p)[i]` for one address.

The LoadStoreVectorizer compares two GEPs of one base by their indices alone, if they have equally
many, and overlooks their element types. So where a function indexes one pointer as several types,
each type's GEPs get a number of indices that no other's have: `T, p, i` becomes `[0 x T], p, 0, i`.
"""

import re
from collections import defaultdict
from itertools import count

from softwave.toolchain.ir_text import NAME, rewrite_functions, split_operands

_GEP = re.compile(
    rf"^(  (%{NAME}) = getelementptr(?: (?:inbounds|nusw|nuw))* )(.*?)((?:, !.*)?)$", re.MULTILINE
)
_POINTER_TYPE = re.compile(r"^ptr (?:addrspace\(\d+\) )?")


def guard_element_types(module: str) -> str:
    """Returns the text of an optimised module with the GEPs at risk made unlike."""
    return rewrite_functions(module, _guarded)


def _guarded(function: str) -> str:
    geps = {gep[2]: split_operands(gep[3]) for gep in _GEP.finditer(function)}
    roots: dict[str, str] = {}

    def root_of(name: str) -> str:
        """Later passes move offsets between GEPs, so any two of one root may come to meet."""
        chain: dict[str, None] = {}
        while name in geps and name not in roots and name not in chain:
            chain[name] = None
            name = _POINTER_TYPE.sub("", geps[name][1])
        roots.update(dict.fromkeys(chain, root := roots.get(name, name)))
        return root

    # For each root, how many indices each pair of a type and its own number of them is given.
    lengths: dict[str, dict[tuple[str, int], int]] = defaultdict(dict)

    def guard(gep: re.Match[str]) -> str:
        element, base, *indices = geps[gep[2]]
        if not indices or "%" not in indices[-1]:
            return gep[0]
        given, shape = lengths[root_of(gep[2])], (element, len(indices))
        if shape not in given:
            given[shape] = next(n for n in count(len(indices)) if n not in given.values())
        extra = given[shape] - len(indices)
        operands = ["[0 x " * extra + element + "]" * extra, base, *["i32 0"] * extra, *indices]
        return gep[1] + ", ".join(operands) + gep[4]

    return _GEP.sub(guard, function)
