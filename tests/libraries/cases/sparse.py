"""hipSPARSE against NumPy's dense products."""

from itertools import product

import numpy as np

from tests.cases import choose, run
from tests.libraries.cases.harness import Library, OnDevice, close, random, rng

sparse = Library("libhipsparse.so.4")
handle = sparse.create("hipsparseCreate")
CODES = {np.complex64: 4, np.float64: 1, np.float32: 0, np.complex128: 5}


def op(operation, a):
    return (a, a.T, a.T.conj())[operation]


def example(dtype, index, base):
    """A matrix with rows from empty to full, and its row starts, rows, columns and values."""
    a = random(dtype, 301, 77) * (rng.random((301, 77)) < rng.choice([0, 0.1, 1], (301, 1)))
    rows, columns = a.nonzero()
    indices = (np.searchsorted(rows, range(302)), rows, columns)
    return a, *(OnDevice(index(each + base)) for each in indices), OnDevice(a[rows, columns])


def case_descriptors():
    for dtype, (index, kind), base in product(
        choose(*CODES), choose((np.int64, 3), (np.int32, 2)), (0, 1)
    ):
        (a, starts, rows, columns, values), code = example(dtype, index, base), CODES[dtype]
        shape, (alpha, beta) = (*a.shape, *values.shape), random(dtype, 2, 1)
        csr = sparse.create(
            "hipsparseCreateCsr", *shape, starts, columns, values, kind, kind, base, code
        )
        coo = sparse.create("hipsparseCreateCoo", *shape, rows, columns, values, kind, base, code)
        for matrix, op_a in product((csr, coo), range(3)):
            m, k = op(op_a, a).shape
            b, c = random(dtype, k, 5), random(dtype, m, 5)
            expected = alpha * op(op_a, a) @ b + beta * c
            x, y = OnDevice(b[:, 0]), OnDevice(c[:, 0])
            dx, dy = (sparse.create("hipsparseCreateDnVec", *v.shape, v, code) for v in (x, y))
            sparse.hipsparseSpMV(handle, op_a, alpha, matrix, dx, beta, dy, code, 0, 0)
            close(y, expected[:, 0])
            x, y = OnDevice(b.conj()), OnDevice(c.T)
            dx = sparse.create("hipsparseCreateDnMat", 5, k, 5, x, code, 1)
            dy = sparse.create("hipsparseCreateDnMat", m, 5, m, y, code, 1)
            sparse.hipsparseSpMM(handle, op_a, 2, alpha, matrix, dx, beta, dy, code, 0, 0)
            close(y, expected.T)
            x, y = OnDevice(b), OnDevice(c)
            dx, dy = (
                sparse.create("hipsparseCreateDnMat", *v.shape, 5, v, code, 2) for v in (x, y)
            )
            sparse.hipsparseSpMM(handle, op_a, 0, alpha, matrix, dx, beta, dy, code, 0, 0)
            close(y, expected)
            assert (
                sparse.status(
                    "hipsparseSpMM", handle, op_a, 0, alpha, matrix, dy, beta, dx, code, 0, 0
                )
                == 3
            )


def case_older_calls():
    a, starts, _, columns, values = example(np.float64, np.int32, 1)
    traits = sparse.create("hipsparseCreateMatDescr")
    sparse.hipsparseSetMatIndexBase(traits, 1)
    stored, zero = (*values.shape, np.array([2.0]), traits, values, starts, columns), np.zeros(1)
    b, y, c = random(np.float64, 77, 3), OnDevice(np.full(301, np.nan)), OnDevice(np.ones((3, 301)))
    sparse.hipsparseDcsrmv(handle, 0, 301, 77, *stored, OnDevice(b[:, 0]), zero, y)
    close(y, 2 * a @ b[:, 0])
    sparse.hipsparseDcsrmm(handle, 0, 301, 3, 77, *stored, OnDevice(b.T), 77, zero + 1, c, 301)
    close(c, (2 * a @ b + 1).T)


def case_what_rocsparse_refuses():
    place, one, data = np.zeros(1), np.ones(1), OnDevice(np.zeros(8))
    for name, *given in (
        ("CreateCsr", place, 2, 2, 5, data, data, data, 2, 2, 0, 1),
        ("CreateCsr", place, 2, 2, 0, 0, 0, 0, 2, 2, 0, 1),
        ("CreateCoo", place, 2, 2, 1, data, data, 0, 2, 0, 1),
        ("CreateDnVec", place, 2, 0, 1),
        ("CreateDnMat", place, 0, 2, 0, data, 1, 1),
    ):
        assert sparse.status(f"hipsparse{name}", *given) == 3, name
    x, fixed = (sparse.create(f"hipsparseCreate{c}DnVec", 2, data, 1) for c in ("", "Const"))
    assert sparse.status("hipsparseDnVecSetValues", x, 0) == 3
    csr, wide = (
        sparse.create("hipsparseCreateCsr", 2, 2, 1, data, data, data, 2, columns, 0, 1)
        for columns in (2, 3)
    )
    coo = sparse.create("hipsparseCreateCoo", 2, 2, 1, data, data, data, 2, 0, 1)
    for stage, (a, algorithm, status) in product(
        ("_bufferSize", "_preprocess", ""), ((csr, 1, 3), (coo, 2, 3), (wide, 0, 10))
    ):
        given = (handle, 0, one, a, x, one, x, 1, algorithm, place)
        assert sparse.status(f"hipsparseSpMV{stage}", *given) == status
    assert sparse.status("hipsparseSpMV", handle, 0, one, csr, x, one, fixed, 1, 0, 0) == 3


run(globals())
