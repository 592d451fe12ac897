import itertools
import math

import numpy as np
import pytest

from tests.kernels.harness import THOROUGH, Kernels, random_integers, variants
from tests.kernels.maths_functions import FUNCTIONS, is_ordinary, mp
from tests.programs.runner import WITHOUT_HEADERS

VARIANTS = variants("O3")
SAMPLES = 3000 if THOROUGH else 60  # of each of three kinds
TYPES = {"f16": "_Float16", "f32": "float", "f64": "double"}
DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


def kernel_source(function, suffix):
    types = ["int" if each == "n" else "T" for each in function.parameters]
    named = list(zip(types, function.parameters, strict=True))
    call = function.call or f"F({', '.join(function.parameters)})"
    private = f"__attribute__((address_space(5))) {function.second} *"
    return f"""
        #define T {TYPES[suffix]}
        #define F __ocml_{function.name}_{suffix}
        extern "C" __attribute__((device)) T F({", ".join(types + [private] * bool(function.second))});
        __attribute__((global)) void {function.name}_{suffix}(
            T *out, int count, {", ".join(f"{kind} *{name}s" for kind, name in named)}) {{
          const int i = __builtin_amdgcn_workgroup_id_x() * 96 + __builtin_amdgcn_workitem_id_x();
          if (i >= count) return;
          {function.second or "T"} second;
          {" ".join(f"const {kind} {name} = {name}s[i];" for kind, name in named)}
          out[i] = {call.replace("&second", f"({private})&second")};
        }}
        #undef T
        #undef F
    """


@pytest.fixture(scope="module")
def kernels(device, gpu, variant):
    source = "".join(itertools.starmap(kernel_source, itertools.product(FUNCTIONS, TYPES)))
    return Kernels(device, gpu, variant, source, *WITHOUT_HEADERS)


def arguments(function, kind):
    """Special values in every combination, then random bits, moderate sizes and the busy range."""
    limits, random = np.finfo(kind), np.random.RandomState(0)
    edges = [0, 1, np.inf, limits.max, limits.smallest_subnormal]
    if len(function.parameters) < 3:
        edges += [0.5, 2, 3, limits.tiny]
    if len(function.parameters) < 2:
        edges += [1 - limits.epsneg, 1 + limits.eps, 1.5, 2.5, np.pi / 2, np.pi, 2.0**limits.nmant]
    special, columns = [], []
    for seed, name in enumerate(function.parameters):
        if name == "n":
            special.append(np.int32([0, 1, -1, 2, -2, 3, -3, 2**31 - 1, -(2**31)]))
            columns.append(random.randint(-40, 40, 3 * SAMPLES, np.int32))
            continue
        special.append(np.array([*edges, *np.negative(edges), np.nan], kind))
        bits = random_integers(SAMPLES * limits.bits // 8, np.uint8, seed=seed).view(kind)
        moderate = np.ldexp(random.uniform(-1, 1, SAMPLES), random.randint(-12, 12, SAMPLES))
        busy = random.uniform(*function.busy, SAMPLES)
        # A signalling NaN may be treated either way.
        bits = np.where(np.isnan(bits), np.nan, bits)
        columns.append(np.concatenate([bits, moderate, busy], dtype=kind))
    if THOROUGH and function.parameters == "x" and kind == np.float16:
        positive = np.arange(0x7C00, dtype=np.uint16).view(kind)
        columns = [np.concatenate([positive, -positive])]
    pairs = zip(np.meshgrid(*special), columns, strict=True)
    return [np.concatenate([grid.ravel(), column]) for grid, column in pairs]


def reference(function, values):
    """A float, which must be met with its sign, or an mpf, or None where nothing is promised."""
    special, ordinary = function.special(*values), all(map(is_ordinary, values))
    if special is not None and not (ordinary and is_ordinary(special) and function.exact):
        return special
    if not function.domain[0] < values[0] < function.domain[1]:
        return None
    return function.exact(*map(mp.mpf, values))


def cases(function, kind):
    with np.errstate(all="ignore"):
        columns = arguments(function, kind)
        rows = list(zip(*(column.tolist() for column in columns), strict=True))
        return columns, rows, [reference(function, row) for row in rows]


def error_in_ulps(got, exact, limits):
    """An infinity counts as the number after the largest."""
    if math.isnan(got) or mp.isnan(exact):
        return 0 if math.isnan(got) and mp.isnan(exact) else math.inf
    if isinstance(exact, float) and got == exact == 0:
        return 0 if math.copysign(1, got) == math.copysign(1, exact) else math.inf
    top = mp.ldexp(1, limits.maxexp)
    got, exact = (max(-top, min(mp.mpf(each), top)) for each in (got, exact))
    exponent = min(mp.frexp(exact)[1], limits.maxexp) - 1 if exact else limits.minexp
    return float(mp.ldexp(abs(got - exact), limits.nmant - max(exponent, limits.minexp)))


@pytest.mark.parametrize("suffix", TYPES)
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_function_meets_its_bound(kernels, function, suffix):
    kind, bound = DTYPES[suffix], function.bounds[list(TYPES).index(suffix)]
    columns, rows, expected = cases(function, kind)
    results = kernels.map(f"{function.name}_{suffix}", kind, *columns).tolist()
    limits, misses = np.finfo(kind), []
    for row, got, exact in zip(rows, results, expected, strict=True):
        if exact is None:
            continue
        # What C fixes at special values leaves no room for error.
        fixed = not all(map(is_ordinary, row)) and not is_ordinary(exact)
        if (error := error_in_ulps(got, exact, limits)) > (0 if fixed else bound):
            misses.append((error, f"{row} gave {got!r}, not {float(exact)!r}: {error:.3g} ulp"))
    worst = "\n".join(text for _, text in sorted(misses, reverse=True)[:8])
    assert not misses, f"{len(misses)} of {len(rows)} results are beyond {bound} ulp:\n{worst}"
