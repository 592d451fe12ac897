"""The same source as OpenCL, on PoCL's CPU device. Runs in the Python that has pyopencl.

Checks one launch and prints a line. Then times one launch for each line of its input.
"""

import re
import sys

import numpy as np
import pyopencl as cl

from benchmarks.timing import Loaded, checked, on_host
from benchmarks.workloads import WORKLOADS, Problem

_HIP_IN_OPENCL = """
#define __shared__ __local
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE)
#define atomicAdd atomic_add
#define expf exp
#define fmaxf fmax
#define rsqrtf rsqrt
"""
_INDICES = {
    "threadIdx": "get_local_id",
    "blockIdx": "get_group_id",
    "blockDim": "get_local_size",
    "gridDim": "get_num_groups",
}


def as_opencl(source: str) -> str:
    def signature(match: re.Match[str]) -> str:
        parameters = (f"__global {p}" if "*" in p else p for p in match[2].split(","))
        return f"__kernel void {match[1]}({','.join(parameters)})"

    def index(match: re.Match[str]) -> str:
        return f"(int){_INDICES[match[1]]}({'xyz'.index(match[2])})"

    source = re.sub(r'extern "C" __global__ void (\w+)\(([^)]*)\)', signature, source)
    return _HIP_IN_OPENCL + re.sub(rf"({'|'.join(_INDICES)})\.([xyz])", index, source)


def load(queue: cl.CommandQueue, source: str, problem: Problem, clock: str) -> Loaded:
    (kernel,) = cl.Program(queue.context, source).build().all_kernels()
    copied = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    arguments = [
        cl.Buffer(queue.context, copied, hostbuf=a) if np.ndim(a) else a for a in problem.arguments
    ]
    items = tuple(groups * size for groups, size in zip(problem.grid, problem.block, strict=True))

    def output() -> np.ndarray:
        result = np.empty_like(problem.arguments[0])
        cl.enqueue_copy(queue, result, arguments[0])
        return result

    return on_host(lambda: kernel(queue, items, problem.block, *arguments).wait(), output, clock)


def main(name: str, size: str, clock: str, loops: str) -> None:
    (platform,) = (p for p in cl.get_platforms() if "Portable" in p.name)
    queue = cl.CommandQueue(cl.Context(platform.get_devices(cl.device_type.CPU)[:1]))
    workload = WORKLOADS[name]
    problem, source = workload.problem(size), as_opencl(workload.path.read_text())
    if loops == "rolled":
        source = re.sub("#pragma unroll.*", "", source)
    run = checked(load(queue, source, problem, clock), problem)
    print("checked", flush=True)
    for _ in sys.stdin:
        print(run(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
