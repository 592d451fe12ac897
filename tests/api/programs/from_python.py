"""Uses AMD's hip-python to compile a kernel and run it. With an argument, the kernel never ends."""

import ctypes
import sys

import numpy as np
from hip import hip, hiprtc

SOURCE = b"""
extern "C" __global__ void scale(float *values, float factor, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] *= factor;
  while (((volatile float *)values)[0] < 0) {}
}
"""


def checked(result):
    status, *values = result
    assert int(status) == 0, status
    return values[0] if values else None


properties = hip.hipDeviceProp_t()
checked(hip.hipGetDeviceProperties(properties, 0))
program = checked(hiprtc.hiprtcCreateProgram(SOURCE, b"scale", 0, [], []))
checked(hiprtc.hiprtcCompileProgram(program, 1, [b"--offload-arch=" + properties.gcnArchName]))
code = bytearray(checked(hiprtc.hiprtcGetCodeSize(program)))
checked(hiprtc.hiprtcGetCode(program, code))
kernel = checked(hip.hipModuleGetFunction(checked(hip.hipModuleLoadData(code)), b"scale"))

values = np.arange(100, dtype=np.float32) - (len(sys.argv) > 1)
device = checked(hip.hipMalloc(values.nbytes))
checked(hip.hipMemcpy(device, values, values.nbytes, hip.hipMemcpyKind.hipMemcpyHostToDevice))
arguments = (device, ctypes.c_float(2), ctypes.c_int(len(values)))
checked(hip.hipModuleLaunchKernel(kernel, 2, 1, 1, 64, 1, 1, 0, None, None, arguments))
try:
    print("running", flush=True)
    hip.hipMemcpy(values, device, values.nbytes, hip.hipMemcpyKind.hipMemcpyDeviceToHost)
    print(int(values.sum()))
except KeyboardInterrupt:
    print("interrupted")
    raise
