"""rocBLAS's SGEMM kernel beside NumPy's OpenBLAS, on one thread each."""

import argparse
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads it once

import numpy as np

from benchmarks.timing import CLOCKS
from softwave.kernels.operands import F32, ONE, ZERO, Matrix
from softwave.kernels.products import multiply
from softwave.runtime.device import Device
from softwave.settings import BACKENDS
from softwave.targets import find_gpu


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sgemm", description=__doc__)
    parser.add_argument("--gpu", default="gfx1151")
    parser.add_argument("--backend", choices=BACKENDS, default="cpu")
    parser.add_argument("--size", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--clock", choices=CLOCKS, default="wall")
    options = parser.parse_args()
    n, clock = options.size, CLOCKS[options.clock]
    device = Device(find_gpu(options.gpu), options.backend, threads=1)
    host = np.random.default_rng(0).normal(size=(3, n, n)).astype(np.float32)
    address = device.allocate(host.nbytes).address
    device.write(address, host.tobytes())
    a, b, c = (Matrix(F32, address + i * host[0].nbytes, n, n, 1, n) for i in range(3))

    def ours() -> None:
        multiply(device.null_stream, 1, ONE, a, b, ZERO, c)
        device.synchronize()

    def theirs() -> np.ndarray:
        return host[1] @ host[0]  # NumPy's rows are BLAS's columns

    def timed(run) -> float:
        start = clock()
        run()
        return clock() - start

    ours()
    found = np.frombuffer(device.read(c.address, host[0].nbytes), np.float32)
    np.testing.assert_allclose(found, theirs().ravel(), atol=1e-5 * n)
    own, peer = np.min([(timed(ours), timed(theirs)) for _ in range(options.repeats)], axis=0)
    print(f"softwave {1000 * own:.1f} ms, OpenBLAS {1000 * peer:.1f} ms, ratio {own / peer:.2f}")


if __name__ == "__main__":
    main()
