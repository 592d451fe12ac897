"""HIP, the Python API and PyTorch behind one interface. Each opens its library on first use."""

import ctypes
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from functools import cached_property
from pathlib import Path

import numpy as np

import softwave
from softwave.targets import find_gpu
from softwave.toolchain import compile_code_object

N = 64
SOURCE = Path(__file__).with_name("kernels.hip").read_text()
# From hip_runtime_api.h.
INVALID_VALUE, ILLEGAL_ADDRESS, NOT_READY = 1, 700, 600
MEMORY_TYPE_DEVICE, COPY_DEFAULT, STREAM_NON_BLOCKING = 2, 4, 1


class Hip:
    @cached_property
    def library(self):
        return ctypes.CDLL("libamdhip64.so")

    def status(self, name, *arguments):
        words = [c_size_t(each) if isinstance(each, int) else each for each in arguments]
        return getattr(self.library, name)(*words)

    def call(self, name, *arguments):
        status = self.status(name, *arguments)
        assert status == 0, f"{name} gave {status}"

    def new(self, name, *arguments):
        self.call(name, byref(result := c_void_p()), *arguments)
        return result.value

    @property
    def target(self):
        properties = ctypes.create_string_buffer(4096)
        self.call("hipGetDevicePropertiesR0600", properties, 0)
        return properties.raw[properties.raw.index(b"gfx") :].split(b"\0")[0].decode().split(":")[0]

    @cached_property
    def module(self):
        return self.new("hipModuleLoadData", compile_code_object(SOURCE, find_gpu(self.target)))

    def launch(self, name, threads, *arguments, stream=0):
        function = self.new("hipModuleGetFunction", self.module, name.encode())
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        sizes = 1, 1, 1, threads, 1, 1
        self.call("hipModuleLaunchKernel", function, *sizes, 0, stream, pointers, 0)

    def attributes(self, address):
        """The memory's type and device."""
        self.call("hipPointerGetAttributes", fields := (c_int * 8)(), address)
        return fields[0], fields[1]

    def free_bytes(self):
        self.call("hipMemGetInfo", byref(free := c_size_t()), byref(c_size_t()))
        return free.value

    def make(self):
        address = self.new("hipMalloc", 4 * N)
        values = np.arange(N, dtype=np.float32)
        self.call("hipMemcpy", address, values.ctypes.data, 4 * N, COPY_DEFAULT)
        return address

    def add(self, memory, amount, stream=0):
        self.launch("add", N, c_void_p(address_of(memory)), c_float(amount), stream=stream)

    def read(self, memory):
        values = np.empty(N, np.float32)
        self.call("hipMemcpy", values.ctypes.data, address_of(memory), 4 * N, COPY_DEFAULT)
        return values

    def synchronize(self):
        self.call("hipDeviceSynchronize")


class Python:
    def __init__(self, **options):
        self._options = options

    @cached_property
    def device(self):
        return softwave.Device(**self._options)

    @cached_property
    def module(self):
        return self.device.compile(SOURCE)

    def array_over(self, memory):
        if isinstance(memory, int):
            return self.device.from_address(memory, N, np.float32)
        return self.device.from_dlpack(memory)

    def free_bytes(self):
        return self.device.free_bytes

    def make(self):
        return self.device.array(np.arange(N, dtype=np.float32))

    def add(self, memory, amount, stream=None):
        self.module["add"][1, N, 0, stream](memory, amount)

    def read(self, memory):
        return self.array_over(memory).numpy()

    def synchronize(self):
        self.device.synchronize()


class Torch:
    def __init__(self, python):
        self._python = python

    @cached_property
    def library(self):
        import torch

        return torch

    def tensor_over(self, memory):
        if isinstance(memory, self.library.Tensor):
            return memory
        return softwave.as_tensor(self._python.array_over(memory))

    def free_bytes(self):
        return self.library.softwave.mem_get_info()[0]

    def make(self):
        return self.library.arange(N, dtype=self.library.float32).to("softwave")

    def add(self, memory, amount):
        self.tensor_over(memory).add_(amount)

    def read(self, memory):
        return self.tensor_over(memory).cpu().numpy()

    def synchronize(self):
        self.library.softwave.synchronize()


def address_of(memory):
    return memory if isinstance(memory, int) else memory.data_ptr()


def expect(values, added):
    np.testing.assert_array_equal(values, np.arange(N) + added)


def exchange(users):
    """Each user's memory goes through every user's kernel, with no wait in between."""
    for memory in [user.make() for user in users]:
        for power, user in enumerate(users):
            user.add(memory, 10.0**power)
        for user in users:
            expect(user.read(memory), 111)


hip, python = Hip(), Python()
torch = Torch(python)
USERS = {"hip": hip, "python": python, "torch": torch}
