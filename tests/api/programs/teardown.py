"""Uses HIP from a destructor, at the stage of Python's exit that the argument chooses."""

import atexit
import ctypes
import os
import sys

import softwave.toolchain
from softwave.targets import find_gpu

SOURCE = 'extern "C" __global__ void greet(int *value) { printf("hello %d\\n", *value); }'


class Owner:
    def __init__(self):
        hip, pointer = ctypes.CDLL("libamdhip64.so"), ctypes.c_void_p
        memory, module, kernel, seven = pointer(), pointer(), pointer(), ctypes.c_int(7)
        code = softwave.toolchain.compile_code_object(SOURCE, find_gpu("gfx1151"))
        assert not hip.hipMalloc(ctypes.byref(memory), 4)
        arguments = (pointer * 1)(ctypes.addressof(memory))
        self.write, self.kept = os.write, seven
        self.calls = [
            (hip.hipMemcpy, memory, ctypes.byref(seven), 4, 1),
            (hip.hipModuleLoadData, ctypes.byref(module), code),
            (hip.hipModuleGetFunction, ctypes.byref(kernel), module, b"greet"),
            (hip.hipModuleLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None),
            (hip.hipModuleUnload, module),
            (hip.hipFree, memory),
        ]
        # C's exit handlers come after all of Python.
        ctypes.CDLL(None)["__cxa_atexit"](hip.hipFree, None, None)

    def __del__(self):
        statuses = [call(*arguments) for call, *arguments in self.calls]
        self.write(1, b"%a\n" % statuses if any(statuses) else b"all succeeded\n")


if sys.argv[1] == "globals":
    owner = Owner()
elif sys.argv[1] == "atexit":
    atexit.register((owners := []).clear)
    owners.append(Owner())
else:  # Python clears such modules last, those imported later first
    survivor = sys.modules["survivor"] = type(sys)("survivor")
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(survivor))
    survivor.owner = Owner()
