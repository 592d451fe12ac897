"""Times Triton and the Python API, and prints the milliseconds as JSON."""

import json
import threading
import time

import triton
import triton.language as tl

import softwave


@triton.autotune([triton.Config({"STRIDE": stride}) for stride in (33, 1, 17)], key=[])
@triton.jit
def gather(x, y, STRIDE: tl.constexpr):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y + at, tl.load(x + at * STRIDE % (1 << 18)))


class Floats:
    """What Triton needs of a tensor. PyTorch takes seconds to import."""

    dtype = "float32"

    def __init__(self):
        self._array = gpu.zeros(1 << 18)

    def data_ptr(self):
        return self._array.address


gpu = softwave.Device()
x, y = Floats(), Floats()
times = {"bench": triton.testing.do_bench(lambda: gather[(1024,)](x, y), return_mode="all")}
times["stride"] = gather.best_config.kwargs["STRIDE"]

source = "__global__ void count(float *x, int n) { while (n--) x[threadIdx.x] *= x[64]; }"
before = time.perf_counter(), time.time()
count, values = gpu.compile(source)["count"], gpu.zeros(65)
start = gpu.record()
count[1, 64](values, 200_000)
times["events"] = gpu.record().seconds_since(start) * 1e3
times["time"] = (time.time() - before[1]) * 1e3
times["perf_counter"] = (time.perf_counter() - before[0]) * 1e3

start = time.clock_gettime(time.CLOCK_BOOTTIME)
time.sleep(0.03)
threading.Event().wait(0.03)
times["waits"] = (time.clock_gettime(time.CLOCK_BOOTTIME) - start) * 1e3
print(json.dumps(times))
