"""AMD's maths library meets its documented bounds, special values included."""

import itertools

import numpy as np
import pytest

from tests.kernels.harness import Kernels
from tests.kernels.maths_cases import cases
from tests.kernels.maths_functions import FUNCTIONS, LIBRARY_FAULTS
from tests.programs.runner import WITHOUT_HEADERS

VARIANTS = "O3"
TYPES = {"f16": "_Float16", "f32": "float", "f64": "double"}
DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


def kernel_source(function, suffix):
    types = ["int" if each == "n" else "T" for each in function.parameters]
    named = list(zip(types, function.parameters, strict=True))
    call = function.call or f"F({', '.join(function.parameters)})"
    private = f"__attribute__((address_space(5))) {function.second} *"
    declared = ", ".join(types + [private] * bool(function.second))
    return f"""
        #define T {TYPES[suffix]}
        #define F __ocml_{function.name}_{suffix}
        extern "C" __attribute__((device)) T F({declared});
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
def kernels(device, variant):
    source = "".join(itertools.starmap(kernel_source, itertools.product(FUNCTIONS, TYPES)))
    return Kernels(device, variant, source, *WITHOUT_HEADERS)


@pytest.fixture
def reference(function, suffix):
    return cases(function, DTYPES[suffix])


def errors_in_ulps(got, exact):
    """An infinity counts as the number after the largest."""
    limits = np.finfo(got.dtype)
    top = np.ldexp(np.longdouble(1), limits.maxexp)
    got, exact = np.clip([got, exact], -top, top)
    exponent = np.where(exact == 0, limits.minexp, np.frexp(exact)[1] - 1)
    exponent = np.clip(exponent, limits.minexp, limits.maxexp - 1)
    errors = np.ldexp(abs(got - exact), limits.nmant - exponent)
    return np.where(np.isnan(errors), np.where(np.isnan(got) == np.isnan(exact), 0, np.inf), errors)


@pytest.mark.parametrize("suffix", TYPES)
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_function_meets_its_bound(kernels, function, suffix, reference):
    name, bound = f"{function.name}_{suffix}", function.bounds[list(TYPES).index(suffix)]
    columns, exact, promised, fixed = reference
    got = kernels.map(name, DTYPES[suffix], *columns)
    with np.errstate(all="ignore"):
        errors = errors_in_ulps(got, exact)
        if name in LIBRARY_FAULTS:
            promised = promised & ~LIBRARY_FAULTS[name](*(x.astype(float) for x in columns))
    errors[fixed & (exact == 0) & (np.signbit(got) != np.signbit(exact))] = np.inf
    misses = np.flatnonzero(promised & (errors > np.where(fixed, 0, bound)))
    worst = "".join(
        f"\n{[x[at].item() for x in columns]} gave {got[at]}, not {exact[at]}: {errors[at]:.3g} ulp"
        for at in sorted(misses, key=errors.__getitem__, reverse=True)[:6]
    )
    assert promised.sum() > len(got) // 4
    assert not misses.size, f"{misses.size} of {len(got)} results are beyond {bound} ulp:{worst}"
