"""Our own headers compute what AMD's do: each program is built with both."""

from pathlib import Path

import pytest

from tests.programs.variants import THOROUGH

HARNESS = Path(__file__).with_name("harness.h").read_text()
QUICK = {"SOFTWAVE_HOST_TIER": "quick"}

ORDERS = ["eq", "ne", "lt", "le", "gt", "ge"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
MATHS = "ceil floor rint trunc rcp sqrt rsqrt sin cos exp exp2 exp10 log log2 log10".split()  # noqa: SIM905
SHUFFLES = ["shfl", "shfl_up", "shfl_down", "shfl_xor"]
SHOW = """
template <class T> BOTH void show(Notes& note, T x) { note(double(x)); }
template <class T, unsigned N> BOTH void show(Notes& note, HIP_vector_type<T, N> x) {
  note(x[0], x[1], x[N - 2], x[N - 1]);
}
"""


@pytest.fixture
def compare(run_hip, amd_headers):
    """Evaluates `shared` expressions on the host and the GPU, and `on_gpu` only there."""

    def run(header, variables, shared, on_gpu, gpu="gfx1151"):
        def body(expressions):
            return variables + "".join(f"\n  show(note, ({each}));" for each in expressions)

        source = f"""
            #include <hip/hip_runtime.h>
            #define SHARED_CASES {len(shared)}
            #define GPU_CASES {len(on_gpu)}
            {HARNESS}{SHOW}{header}
            BOTH void on_both(Notes& note, Inputs in) {{ {body(shared) if shared else ""} }}
            __device__ void on_gpu(Notes& note, Inputs in) {{ {body(on_gpu)} }}
        """
        names = [*(f"host: {each}" for each in shared), *shared, *on_gpu]
        ours, amds = (
            run_hip(source, cflags="-O1", options=[f"--gpu={gpu}"], env=state).stdout.split()
            for state in (QUICK, {**QUICK, "SOFTWAVE_DATA_DIR": str(amd_headers)})
        )
        differing = [name for name, a, b in zip(names, ours, amds, strict=True) if a != b]
        assert not differing, "\n".join(differing)

    return run


def sixteen_bit_cases(a, b, p, q):
    """Returns what half and bfloat16 have in common, for scalars `a`, `b` and pairs `p`, `q`."""
    shared = [f"__h{name}{u}({a}, {b})" for name in ORDERS for u in ("", "u")]
    shared += [f"__hb{name}{u}2({p}, {q})" for name in ORDERS for u in ("", "u")]
    shared += [f"__h{name}2({p}, {q})" for name in (*ORDERS, "add", "sub", "mul")]
    shared += [f"__h{name}({a}, {b})" for name in ("max", "min", "div", "add", "sub", "mul_rn")]
    shared += [f"{x} {op} {y}" for op in (*COMPARISONS, *"+-*/") for x, y in ((a, b), (p, q))]
    shared += [f"__h{name}({a})" for name in ("abs", "neg", "isnan", "isinf")]
    shared += [f"__h{name}2({p})" for name in ("abs", "neg", "isnan")]
    shared += [f"__lowhigh2highlow({p})", f"__high2float({p})", f"__h2div({p}, {q})", f"-{p}"]
    shared += [f"[&] {{ auto x = {x}; x++; return --x * x; }}()" for x in (a, p)]
    on_gpu = [f"h{name}({a})" for name in MATHS] + [f"h2{name}({p})" for name in MATHS]
    on_gpu += [f"__{name}({a}, 3)" for name in SHUFFLES]
    on_gpu += [f"__{name}_sync(~0ull, {p}, 5, 8)" for name in SHUFFLES]
    on_gpu += [f"__hfma({a}, {b}, {a})", f"__hfma2({p}, {q}, {p})"]
    on_gpu += [f"added({p}, {q}, [](auto* x) {{ return x; }})"]
    on_gpu += [f"added({p}, {b}, [](auto* x) {{ return &x->{side}; }})" for side in "xy"]
    return shared, on_gpu


def test_sixteen_bit_floats_and_complex_numbers(compare):
    header = """
        #include <hip/hip_bf16.h>
        #include <hip/hip_bfloat16.h>
        #include <hip/hip_complex.h>
        #include <hip/hip_fp16.h>
        BOTH void show(Notes& note, __half2 x) { note(x.x, x.y); }
        BOTH void show(Notes& note, __hip_bfloat162 x) { note(float(x.x), float(x.y)); }
        template <class Pair, class T, class Place>
        __device__ Pair added(Pair x, T y, Place place) {
          __shared__ unsigned cells[BLOCK];
          Pair* cell = reinterpret_cast<Pair*>(&cells[threadIdx.x]);
          *cell = x;
          const T old = unsafeAtomicAdd(place(cell), y);
          return *place(&x) = old + *place(cell), x;
        }
    """
    variables = """
        const __half a = in.a, b = in.b;
        const __half2 p = {a, in.c}, q = {b, in.d};
        const __hip_bfloat16 e = in.a, f = in.b;
        const __hip_bfloat162 r = {e, in.c}, s = {f, in.d};
        const hip_bfloat16 g(in.a), h(in.b, hip_bfloat16::truncate);
        const hipComplex v = {in.a, in.b}, w = {in.c, in.d};
        const __half small = fminf(fabsf(in.a), 30000);
    """
    shared, on_gpu = sixteen_bit_cases("a", "b", "p", "q")
    more_shared, more_on_gpu = sixteen_bit_cases("e", "f", "r", "s")
    shared += [*more_shared, "__hmax2(r, s)", "__hmin2(r, s)", "bool(e)", "__lows2bfloat162(r, s)"]
    shared += [f"__h{name}u2(p, q)" for name in ORDERS]
    shared += [f"__float2half_{mode}(in.a)" for mode in ("rn", "rz", "rd", "ru")]
    shared += [
        "__hmax_nan(a, b)",
        "__hmin_nan(a, b)",
        "__highs2half2(p, q)",
        "__half_as_short(small)",
    ]
    shared += [f"g {op} h" for op in (*COMPARISONS, *"+-*/")] + ["std::isinf(g)", "std::isnan(-h)"]
    shared += [f"hipC{name}f(v, w)" for name in ("add", "sub", "mul", "div")]
    shared += ["hipCfmaf(v, w, v)", "hipCabs(hipComplexFloatToDouble(hipConjf(v)))"]
    on_gpu += [*more_on_gpu, "__hisinf2(p)", "__hmul_sat(a, b)", "__hadd2_sat(p, q)"]
    on_gpu += ["__hfma2_sat(p, q, p)", "amd_mixed_dot(p, q, in.a, false)"]
    for kind in ("short", "int", "ull"):
        on_gpu += [f"__half2{kind}_ru(small)", f"__{kind}2half_rd(int(small) * 3 / 4 + 1)"]
    compare(header, variables, shared, on_gpu)


def small_float_cases(fp, name, arguments):
    one, two, four = (f"__hip_{fp}{count}_{name}" for count in ("", "x2", "x4"))
    cases = [f"{one}({x}).__x" for x in ("in.a", "in.a * 1.00000001", "p.x", "r.x", "code - 9")]
    cases += [f"{two}({x}).__x" for x in ("float2(in.a, in.b)", "double2(in.c, in.d)", "p", "r")]
    cases += [f"{four}({x}).__x" for x in ("v", "double4(v.w, v.z, v.y, v.x)", "p, q", "r, r + r")]
    cases += [f"{each}({x}).operator {to}()" for each, x, to in (
        (one, "in.a", "float"), (one, "in.b", "double"), (two, "p", "float2"), (four, "v", "float4")
    )]  # fmt: skip
    return cases + [f"__hip_cvt_float_to_{fp}(in.a, {arguments})"]  # noqa: RUF005


SMALL_VARIABLES = """
    const __half2 p = {in.a, in.b}, q = {in.c, in.d};
    const __hip_bfloat162 r = {in.a, in.b};
    const float4 v = {in.a, in.b, in.c, in.d};
    const int code = in.number % 256;
"""


# The host converts in software, so one GPU with instructions tests both ways.
FORMATS = [("gfx1201", ["e4m3", "e5m2"], {"e2m1": "fp4"})]
if THOROUGH:
    FORMATS.append(("gfx942", ["e4m3_fnuz", "e5m2_fnuz"], {"e2m3": "fp6", "e3m2": "fp6"}))
    FORMATS.append(("gfx1151", ["e4m3", "e5m2", "e4m3_fnuz", "e5m2_fnuz"], {}))


@pytest.mark.parametrize(("gpu", "fp8_names", "narrower"), FORMATS)
def test_small_floats(compare, gpu, fp8_names, narrower):
    header = "".join(f"#include <hip/hip_{fp}.h>\n" for fp in ("fp8", *narrower.values()))
    header += "template <class T> BOTH T of_code(int code) { T x; return x.__x = code, x; }"
    cases = []
    for name in fp8_names:
        cases += small_float_cases("fp8", name, f"__HIP_NOSAT, __HIP_{name.upper()}")
        kinds = ("float", "double", "__half", "bool")
        cases += [f"of_code<__hip_fp8_{name}>(code).operator {kind}()" for kind in kinds]
        kinds = ("char", "unsigned char", "short", "unsigned", "long")
        cases += [f"({kind})__hip_fp8_{name}(std::isinf(in.a) ? 0 : in.a)" for kind in kinds]
    for name, fp in narrower.items():
        cases += small_float_cases(fp, name, f"__HIP_{name.upper()}, hipRoundZero")
    compare(header, SMALL_VARIABLES, cases, [], gpu)


@pytest.mark.parametrize("gpu", ["gfx1151", "gfx942"] if THOROUGH else ["gfx1151"])
def test_cooperative_groups(compare, gpu):
    header = "#include <hip/hip_cooperative_groups.h>\nusing namespace cooperative_groups;"
    variables = """
        auto block = this_thread_block();
        const auto tile = tiled_partition<16>(block);
        const auto nested = tiled_partition<4>(tile);
        const thread_block_tile<4> erased = nested;
        const auto side = binary_partition(tile, in.a < 0);
        const auto some = tiled_partition(binary_partition(coalesced_threads(), in.b < 1), 8);
        const thread_group any_block = block, any_grid = this_grid(), any_side = side;
        const auto loose = tiled_partition(any_block, 8), looser = tiled_partition(loose, 2);
        const int x = in.c < 1, rank = threadIdx.x;
        int agree;
    """
    tiles, sets = ["tile", "nested", "erased"], ["side", "some", "coalesced_threads()"]
    others = ["block", "this_grid()", "any_block", "any_grid", "any_side", "loose", "looser"]
    members = ("thread_rank()", "size()", "cg_type()")
    cases = [f"{group}.{each}" for group in (*tiles, *sets, *others) for each in members]
    members = ["meta_group_rank()", "meta_group_size()", "ballot(x)", "any(x)", "all(x)"]
    members += ["match_any(x)", "match_all(x, agree)", "shfl(rank, 0)", "shfl(rank, 11)"]
    members += ["shfl_up(rank, 2)", "shfl_down(rank, 1)"]
    cases += [f"{group}.{each}" for group in (*tiles, *sets) for each in members]
    cases += ["tile.shfl_xor(rank, 5)", "group_size(this_thread())", "is_valid(any_grid)"]
    compare(header, variables, [], cases, gpu)
