"""rocBLAS and hipBLAS against NumPy."""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from tests.cases import choose, run
from tests.libraries.cases.harness import Library, OnDevice, close, hip, ints, random, rng

roc, hipblas = Library("librocblas.so.5"), Library("libhipblas.so.3")
handle, hip_handle = roc.create("rocblas_create_handle"), hipblas.create("hipblasCreate")
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128, "h": np.float16}
N, T, C = 111, 112, 113
UPPER, LOWER, NON_UNIT, UNIT, LEFT, RIGHT = 121, 122, 131, 132, 141, 142
BAD_HANDLE, NOT_IMPLEMENTED, BAD_POINTER, BAD_SIZE, BAD_VALUE = 1, 2, 3, 4, 11


def op(operation, a):
    return a if operation == N else a.mT if operation == T else a.mT.conj()


def wide(a):
    return a.astype(np.result_type(a, np.float64))


class Stored:
    """A matrix, or a batch, by columns with a gap of NaNs after each."""

    def __init__(self, a):
        self.rows, self.ld = a.shape[-2], a.shape[-2] + 3
        padded = np.full(
            (*a.mT.shape[:-1], self.ld), np.nan if a.dtype.kind in "fc" else 7, a.dtype
        )
        padded[..., : self.rows] = a.mT
        self.memory, self.gap = OnDevice(padded), padded[..., self.rows :]
        self.stride = self.ld * a.shape[-1]

    def __iter__(self):
        return iter((self.memory, self.ld))

    def get(self):
        padded = self.memory.get()
        np.testing.assert_array_equal(padded[..., self.rows :], self.gap)
        return padded[..., : self.rows].mT


class Spread:
    """A vector with an increment."""

    def __init__(self, x, step):
        padded = np.full((len(x) - 1) * abs(step) + 1, np.nan, x.dtype)
        padded[::step] = x
        self.memory, self.step = OnDevice(padded), step

    def __iter__(self):
        return iter((self.memory, self.step))

    def get(self):
        return self.memory.get()[:: self.step]


def blas(name, *arguments):
    flat = [x for a in arguments for x in (a if isinstance(a, Stored | Spread) else [a])]
    roc.call(f"rocblas_{name}", handle, *flat)


def case_vectors():
    for p, (incx, incy) in product(choose(*"sdcz"), choose((-2, 3), (1, 1))):
        (x, y), alpha, n = random(TYPES[p], 2, 777), random(TYPES[p], 1), 777
        dx, dy = Spread(x, incx), Spread(y, incy)
        blas(f"{p}swap", n, dx, dy)
        assert (dx.get() == y).all() and (dy.get() == x).all()
        blas(f"{p}axpy", n, alpha, dx, dy)
        close(dy.get(), alpha * y + x)
        blas(f"{p}copy", n, dx, dy)
        assert (dy.get() == y).all()
        blas(f"{p}scal", n, alpha, dy)
        close(dy.get(), alpha * y)
        dx, dy, c = Spread(x, incx), Spread(y, incy), alpha.real.copy()
        blas(f"{p}rot", n, dx, dy, c, alpha)
        close(dx.get(), c * x + alpha * y)
        close(dy.get(), c * y - alpha.conj() * x)


def case_vectors_of_mixed_types():
    def bits(x):
        return (np.float32(x).view(np.uint32) >> 16).astype(np.uint16)

    x, y, single = np.array([3, 0, -4]), np.array([1, 2, 5]), 151
    for narrow, code in choose((bits, 168), (np.float16, 150), quick=0):
        dx, dy, result = (OnDevice(narrow(x)), code, 1), OnDevice(narrow(y)), narrow([0])
        blas("dot_ex", 3, *dx, dy, code, 1, result, code, single)
        assert result == narrow([x @ y])
        blas("axpy_ex", 3, np.float32([2]), single, *dx, dy, code, 1, single)
        assert (dy.get() == narrow(2 * x + y)).all()
        blas("nrm2_ex", 3, *dx, result, code, single)
        assert result == narrow([5])
        blas("scal_ex", 3, np.float32([3]), single, *dx, single)
        assert (dx[0].get() == narrow(3 * x)).all()


def case_reductions():
    for p, step, n in product(choose(*"dscz"), choose(1, 2), (1, 9001)):
        x, y = random(TYPES[p], 2, n)
        x[n // 3] = x[n // 2] = 9
        dx, dy, sizes = Spread(x, step), Spread(y, step), abs(x.real) + abs(x.imag)
        result, size = np.zeros(1, x.dtype), np.zeros(1, sizes.dtype)
        blas(p + ("dotc" if p in "cz" else "dot"), n, dx, dy, result)
        close(result, np.vdot(wide(x), y), 300)
        prefix = {"c": "sc", "z": "dz"}.get(p, p)
        blas(f"{prefix}nrm2", n, dx, size)
        close(size, np.linalg.norm(wide(x)))
        position = np.full(1, -1)
        blas(f"i{p}amax_64", n, dx, position)
        assert position == sizes.argmax() + 1
        blas(f"i{p}amax_64", 0, 0, 1, position)
        assert position == 0
        for _ in choose(None, quick=0):
            blas(f"{prefix}asum", n, dx, size)
            close(size, wide(sizes).sum())
            blas(f"i{p}amin", n, dx, position := np.zeros(1, np.int32))
            assert position == sizes.argmin() + 1


def case_matrix_and_vector():
    for p, trans in product(choose(*"csdz"), (N, T, C)):
        a, (alpha, beta) = random(TYPES[p], 301, 270), random(TYPES[p], 2, 1)
        m, n = op(trans, a).shape
        x, y = random(a.dtype, n), random(a.dtype, m)
        blas(f"{p}gemv", trans, *a.shape, alpha, Stored(a), Spread(x, -1), beta, dy := Spread(y, 2))
        close(dy.get(), alpha * op(trans, wide(a)) @ x + beta * y)
        name = "gerc" if p in "cz" else "ger"
        out = Stored(op(trans, a))
        blas(p + name, m, n, alpha, Spread(y, 1), Spread(x, -3), out)
        close(out.get(), op(trans, a) + alpha * np.outer(y, x.conj()))


def case_symmetry():
    for p, fill in product(choose(*"csdz"), (UPPER, LOWER)):
        a, b, c = random(TYPES[p], 3, 45, 45)
        (alpha, beta), (x, y) = random(a.dtype, 2, 1), random(a.dtype, 2, 45)
        kind, a, r = "he" if p in "cz" else "sy", a + op(C, a), alpha.real.copy()
        kept = (np.triu if fill == UPPER else np.tril)(np.ones((45, 45), bool))
        half = np.where(kept, a, 77)
        blas(f"{p}{kind}mv", fill, 45, alpha, Stored(half), Spread(x, 1), beta, dy := Spread(y, 1))
        close(dy.get(), alpha * a @ x + beta * y)
        blas(
            f"{p}{kind}mm",
            RIGHT,
            fill,
            45,
            45,
            alpha,
            Stored(half),
            Stored(b),
            beta,
            o := Stored(c),
        )
        close(o.get(), alpha * b @ a + beta * c)
        blas(f"{p}{kind}r", fill, 45, r, Spread(x, 1), o := Stored(half))
        close(o.get(), half + kept * r * np.outer(x, x.conj()))
        blas(f"{p}{kind}r2", fill, 45, alpha, Spread(x, 1), Spread(y, 1), o := Stored(half))
        outer = alpha * np.outer(x, y.conj())
        close(o.get(), half + kept * (outer + op(C, outer)))
        for trans in choose(N, C, quick=0):
            blas(f"{p}{kind}rk", fill, trans, 45, 45, r, Stored(b), r, o := Stored(half))
            close(o.get(), np.where(kept, r * (op(trans, b) @ op(C, op(trans, b)) + a), 77))
            blas(
                f"{p}{kind}r2k",
                fill,
                trans,
                45,
                45,
                alpha,
                Stored(b),
                Stored(c),
                r,
                o := Stored(half),
            )
            outer = alpha * op(trans, b) @ op(C, op(trans, c))
            close(o.get(), np.where(kept, outer + op(C, outer) + r * a, 77))


def case_triangles():
    options = (choose(*"csdz"), choose(LEFT, RIGHT), choose(N, T, C), (UPPER, LOWER))
    for p, side, trans, fill, diagonal in product(*options, (NON_UNIT, UNIT)):
        given = random(TYPES[p], 71, 71) / 30 + 2 * np.eye(71, dtype=TYPES[p])
        a = wide((np.triu if fill == UPPER else np.tril)(given))
        if diagonal == UNIT:
            np.fill_diagonal(a, 1)
        a, alpha = op(trans, a), random(given.dtype, 1)
        b, x = random(given.dtype, *((71, 5) if side == LEFT else (5, 71))), random(given.dtype, 71)
        how = (fill, trans, diagonal)
        blas(f"{p}trsm", side, *how, *b.shape, alpha, Stored(given), out := Stored(b))
        inverse = np.linalg.inv(a)
        close(out.get(), alpha * (inverse @ b if side == LEFT else b @ inverse))
        blas(f"{p}trsv", *how, 71, Stored(given), dx := Spread(x, 1))
        close(dx.get(), inverse @ x)
        blas(f"{p}trmv", *how, 71, Stored(given), dx := Spread(x, 1))
        close(dx.get(), a @ x)
        for _ in choose(None, quick=0):
            blas(f"{p}trmm", side, *how, *b.shape, alpha, Stored(given), out := Stored(b), out)
            close(out.get(), alpha * (a @ b if side == LEFT else b @ a))


def case_linear_systems():
    for p, n in product(choose(*"CSDZ"), choose(21, 300)):
        a, b = (random(TYPES[p.lower()], 2, n, columns) for columns in (n, 3))
        a[1, :, 4] = 0
        da, pivots, info = Stored(a), OnDevice(np.zeros((2, n), "i")), OnDevice(ints(9, 9))
        factors = (*da, da.stride, pivots, n)
        hipblas.call(f"hipblas{p}getrfStridedBatched", hip_handle, n, *factors, info, 2)
        assert info.get().tolist() == [0, 5]
        roundings = 5 * np.linalg.cond(a[0])
        for trans in (N, C):
            x, status = Stored(b[0]), ints(9)
            hipblas.call(f"hipblas{p}getrs", hip_handle, trans, n, 3, *da, pivots, *x, status)
            close(x.get(), np.linalg.solve(op(trans, wide(a[0])), b[0]), roundings)
            assert status == 0
        inverse = Stored(a[0])
        pa, pc = (OnDevice(np.array([each.memory.address])) for each in (da, inverse))
        hipblas.call(
            f"hipblas{p}getriBatched", hip_handle, n, pa, da.ld, pivots, pc, da.ld, info, 1
        )
        close(inverse.get(), np.linalg.inv(wide(a[0])), roundings)


def case_least_squares():
    for p, shape, adjoint in product(choose(*"CSDZ"), ((300, 9), (9, 20)), (False, True)):
        a, trans = random(TYPES[p.lower()], *shape), (C if p in "CZ" else T) if adjoint else N
        (rows, columns), b = op(trans, a).shape, random(a.dtype, max(shape), 2)
        x, status, info = Stored(b), ints(9), OnDevice(ints(9))
        hipblas.call(f"hipblas{p}gels", hip_handle, trans, *shape, 2, *Stored(a), *x, status, info)
        close(x.get()[:columns], np.linalg.lstsq(op(trans, wide(a)), b[:rows])[0], 100)
        assert status == info.get() == 0


def case_sums_and_diagonals():
    for p in choose(*"sdcz"):
        (a, b), (alpha, beta) = random(TYPES[p], 2, 300, 7), random(TYPES[p], 2, 1)
        blas(f"{p}geam", C, N, 300, 7, alpha, Stored(op(C, a)), beta, Stored(b), c := Stored(a))
        close(c.get(), alpha * a + beta * b)
        blas(f"{p}dgmm", RIGHT, 300, 7, Stored(a), Spread(b[0], -2), c)
        close(c.get(), a * b[0])
        blas(f"{p}dgmm", LEFT, 300, 7, Stored(a), Spread(b[:, 0], 1), c)
        close(c.get(), a * b[:, :1])


def case_gemm():
    shapes = choose((131, 70, 45), (7, 3, 1), (64, 64, 64), (200, 1, 300))
    for p, (ta, tb), (m, n, k) in product(
        choose(*"sdczh"), choose((N, N), (T, C), (N, T), (C, N), quick=2), shapes
    ):
        a, b, c = (random(TYPES[p], 2, *shape) for shape in ((m, k), (k, n), (m, n)))
        alpha, beta = random(a.dtype, 2, 1)
        da, db, dc = Stored(op(ta, a)), Stored(op(tb, b)), Stored(c)
        operands = (alpha, da, da.stride, db, db.stride, beta, dc, dc.stride)
        blas(f"{p}gemm_strided_batched", ta, tb, m, n, k, *operands, 2)
        close(dc.get(), alpha * wide(a) @ b + beta * wide(c), 8 if p == "h" else 30)


def case_gemm_of_mixed_types():
    def as_bfloat(x):
        return (np.float32(x).view(np.uint32) >> 16).astype(np.uint16)

    a, b, c = (rng.integers(-9, 9, shape) for shape in ((77, 50), (50, 67), (77, 67)))
    # Conversions for the input and output, rocBLAS's codes, and hipBLAS's with that of the sums.
    for narrow, out, codes, hip_codes in choose(
        (np.float16, np.float32, (150, 151), (2, 0, 2)),
        (as_bfloat, np.float32, (168, 151), (14, 0, 2)),
        (np.int8, np.int32, (160, 162), (3, 10, 9)),
    ):
        da, db, dc, dd = Stored(narrow(a)), Stored(narrow(b)), Stored(out(c)), Stored(out(0 * c))

        def typed(matrix, code):
            return matrix.memory, code, matrix.ld

        first, second = codes
        inputs = (N, N, 77, 67, 50, out([2]), *typed(da, first), *typed(db, first), out([3]))
        blas("gemm_ex", *inputs, *typed(dc, second), *typed(dd, second), second, 0, 0, 0)
        np.testing.assert_array_equal(dd.get(), 2 * a @ b + 3 * c)
        first, second, sums = hip_codes
        inputs = (N, N, 77, 67, 50, out([2]), *typed(da, first), *typed(db, first), out([3]))
        hipblas.hipblasGemmEx(hip_handle, *inputs, *typed(dc, second), sums, 160)
        np.testing.assert_array_equal(dc.get(), 2 * a @ b + 3 * c)


def case_pointer_arrays_and_device_scalars_in_a_graph():
    a, b = random(np.float32, 2, 3, 70, 70)
    matrices = [[OnDevice(each.T) for each in batch] for batch in (a, b, a * np.nan)]
    pa, pb, pc = (OnDevice(np.array([each.address for each in batch])) for batch in matrices)
    alpha, beta = OnDevice(np.float32([2])), OnDevice(np.float32([0]))
    stream, graph = hip.create("hipStreamCreate"), ctypes.c_void_p()
    own = hipblas.create("hipblasCreate")
    hipblas.hipblasSetStream(own, stream)
    hipblas.hipblasSetPointerMode(own, 1)
    hip.hipStreamBeginCapture(stream, 0)
    hipblas.hipblasSgemmBatched(own, N, N, 70, 70, 70, alpha, pa, 70, pb, 70, beta, pc, 70, 3)
    hip.hipStreamEndCapture(stream, ctypes.byref(graph))
    assert np.isnan(matrices[2][0].get()).all()
    hipblas.hipblasSetVector(1, 4, np.float32([5]), 1, alpha, 1)
    hip.hipGraphLaunch(hip.create("hipGraphInstantiate", graph, 0, 0, 0), stream)
    close(np.stack([each.get().T for each in matrices[2]]), 5 * wide(a) @ b)
    hipblas.hipblasGetMatrix(3, 2, 4, matrices[0][0], 70, corner := np.zeros((2, 3), "f"), 3)
    assert (a[0, :3, :2] == corner.T).all()


def case_threads_that_share_a_stream():
    def squares(value):
        own, x = roc.create("rocblas_create_handle"), OnDevice(np.full(50, value, np.float64))
        results = np.zeros((100, 1))
        for result in results:
            roc.rocblas_ddot(own, 50, x, 1, x, 1, result)
        return set(results.ravel())

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(squares, (1, 2))) == [{50}, {200}]


def case_statuses():
    one, zero, m = np.float32([1]), np.float32([0]), OnDevice(np.ones((70, 70), "f"))
    good = {"handle": handle, "ta": N, "tb": N, "m": 70, "n": 70, "k": 70, "alpha": one}
    good |= {"a": m, "lda": 70, "b": m, "ldb": 70, "beta": one, "c": m, "ldc": 70}
    for changes, status in (
        ({"handle": 0}, BAD_HANDLE),
        ({"ta": 5}, BAD_VALUE),
        ({"k": -1}, BAD_SIZE),
        ({"ldb": 69}, BAD_SIZE),
        ({"a": 0}, BAD_POINTER),
        ({"beta": 0}, BAD_POINTER),
        ({"alpha": 64}, BAD_POINTER),
        ({"n": 0, "alpha": 0, "c": 0}, 0),
        ({"alpha": zero, "a": 0, "b": 0}, 0),
    ):
        assert roc.status("rocblas_sgemm", *(good | changes).values()) == status, changes
    assert (m.get() == 1).all()
    assert hipblas.status("hipblasSgemm", *(good | {"handle": hip_handle, "ta": 5}).values()) == 10
    assert hipblas.status("hipblasSgemm", *(good | {"handle": hip_handle, "a": 0}).values()) == 3
    mixed = (handle, 1, m, 151, 1, m, 152, 1, one, 151, 151)
    assert roc.status("rocblas_dot_ex", *mixed) == NOT_IMPLEMENTED


def case_what_rocblas_refuses():
    one, m, other = np.float32([1]), OnDevice(np.ones(16, "f")), OnDevice(np.ones(16, "f"))
    single, brain, pair = 151, 168, 154
    typed = (N, N, 2, 2, 2, one, other, single, 2, other, single, 2, one, m, single, 2, m, single)
    for name, given, status in (
        ("sgemv", (N, 0, 2, one, m, 0, m, 1, one, m, 1), BAD_SIZE),
        ("sgeam", (T, N, 2, 2, 0 * one, m, 2, one, other, 2, m, 2), BAD_SIZE),
        ("strmm", (RIGHT, 121, N, 131, 2, 2, one, other, 2, m, 2, m, 4), BAD_VALUE),
        ("gemm_ex", (*typed, 4, single, 0, 0, 0), BAD_SIZE),
        ("gemm_ex", (*typed, 2, single, 1, 7, 0), NOT_IMPLEMENTED),
        ("gemm_ex", (*typed, 2, single, 1, 0, 8), 0),  # it only asks
        ("scal_ex", (2, one, single, m, brain, 1, brain), NOT_IMPLEMENTED),
        ("axpy_ex", (2, one, single, other, pair, 1, m, pair, 1, pair), NOT_IMPLEMENTED),
        ("nrm2_ex", (2, m, 150, 1, one, 150, 150), NOT_IMPLEMENTED),
        ("cherk", (121, N, 2, 2, 0 * one, other, 2, one, m, 2), 0),  # it keeps even the diagonal
    ):
        assert roc.status(f"rocblas_{name}", handle, *given) == status, name
    assert (m.get() == 1).all()
    typed = (hip_handle, N, N, 2, 2, 2, one, other, 0, 2, other, 0, 2, one, m, 0, 2)
    assert {hipblas.status("hipblasGemmEx", *typed, sums, 160) for sums in (3, 4, 6)} == {7}
    assert hipblas.status("hipblasSetMathMode", hip_handle, 5) == 7
    info = ints(0)
    assert hipblas.status("hipblasSgetrs", hip_handle, N, 2, 1, other, 2, 0, m, 2, info) == 3
    assert info == -6


def case_reduced_precision():
    """An f16 sum stops growing where a step's products are under half a unit in its last place."""
    row, (one, zero) = np.float16([[2048] + [0.125] * 47]), np.float16([[1], [0]])
    a, b, c = Stored(row), Stored(np.ones_like(row.T)), Stored(np.float16([[0]]))
    blas("hgemm", N, N, 1, 1, 48, one, a, b, zero, c)
    assert c.get() == 2048
    own, mode, x = roc.create("rocblas_create_handle"), ints(9), np.float32([[1 + 2**-12]])
    roc.rocblas_set_math_mode(own, 1), roc.rocblas_get_math_mode(own, mode)
    has_xf32 = os.environ.get("SOFTWAVE_GPU") == "gfx942"
    assert mode == has_xf32
    if has_xf32:
        one, zero = np.float32([[1], [0]])
        roc.rocblas_sgemm(own, N, N, 1, 1, 1, one, *Stored(x), *Stored(x), zero, *(c := Stored(x)))
        assert c.get() == 1


def case_reset():
    for _ in range(2):
        blas("sscal", 2, np.float32([3]), x := Spread(np.float32([1, 2]), 3))
        assert x.get().tolist() == [3, 6]
        del x
        hip.hipDeviceReset()


def case_types_of_vector_calls():
    """The statuses are those that rocBLAS 5.2 returned for the same calls."""
    one, m, half, single, double = np.float32([1]), OnDevice(np.ones(16, "f")), 150, 151, 152
    for name, given, status in (
        ("scal_ex", (2, one, single, m, half, 1, half), NOT_IMPLEMENTED),
        ("scal_ex", (0, one, double, m, single, 1, single), 0),
        ("scal_ex", (2, one, 5, m, single, 1, single), NOT_IMPLEMENTED),
        ("axpy_ex", (2, one, single, m, half, 1, m, half, 1, half), NOT_IMPLEMENTED),
        ("snrm2_batched", (2, m, 1, 0, 0), BAD_POINTER),
        ("sger", (2, 2, 0 * one, m, 1, m, 1, 0, 2), 0),
        ("sgemm", (N, N, 2, 2, 0, 0, m, 2, m, 2, one, 0, 2), 0),
        ("ssymv", (123, -1, one, m, 2, m, 1, one, m, 1), BAD_VALUE),
    ):
        assert roc.status(f"rocblas_{name}", handle, *given) == status, name


run(globals())
