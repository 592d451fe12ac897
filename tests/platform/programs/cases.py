"""Cases that share one process, as PyTorch takes seconds to import. Prints each one's outcome."""

import gc
import json
import threading
import traceback
from contextlib import contextmanager
from ctypes import c_void_p

import numpy as np
import pytest
import users
from users import USERS, N, address_of, expect, hip, python, torch

import softwave


@contextmanager
def held(stream):
    """Holds up a HIP stream for a moment. Gives an event that is set before the stream goes on."""
    flag = python.device.zeros(1, np.int32, pinned=True)
    view, released = np.from_dlpack(flag), threading.Event()

    def release():
        released.set()
        view[0] = 1

    hip.launch("wait_for", 1, c_void_p(flag.address), stream=stream)
    timer = threading.Timer(0.05, release)
    timer.start()
    yield released
    timer.join()


def case_memory_goes_through_every_users_kernels():
    users.exchange(list(USERS.values()))


def case_an_array_is_read_and_written_after_the_work_of_non_blocking_streams():
    stream = hip.new("hipStreamCreateWithFlags", users.STREAM_NON_BLOCKING)
    array, fresh = python.make(), python.make()
    hip.add(python.make(), 0)  # so that no first launch has to wait behind the held stream
    python.synchronize()
    with held(stream):
        hip.add(array, 5, stream)
        expect(array.numpy(), 5)
    for values in (np.arange(N, dtype=np.float32), fresh):
        with held(stream):
            hip.add(array, 5, stream)
            array.set(values)
        expect(array.numpy(), 0)


def case_hip_knows_tensors_and_arrays():
    for memory in (python.make(), torch.make()):
        assert hip.attributes(address_of(memory) + 8) == (users.MEMORY_TYPE_DEVICE, 0)
        assert hip.status("hipFree", address_of(memory)) == users.INVALID_VALUE
        expect(hip.read(memory), 0)


def case_one_synchronisation_waits_for_all():
    ours, theirs = python.device.stream(), torch.library.softwave.Stream()
    plain = hip.new("hipStreamCreateWithFlags", users.STREAM_NON_BLOCKING)

    def in_torch(memory, amount):
        with theirs:
            torch.add(memory, amount)

    producers = {
        plain: lambda memory, amount: hip.add(memory, amount, plain),
        ours.handle: lambda memory, amount: python.add(memory, amount, ours),
        theirs.cuda_stream: in_torch,
    }
    for stream, add in producers.items():
        memory = torch.make()
        add(memory, 1.0)
        for waiter in USERS.values():
            with held(stream) as released:
                add(memory, 1.0)
                waiter.synchronize()
                assert released.is_set()
                assert hip.status("hipStreamQuery", stream) == 0
        expect(torch.read(memory), 4)


def case_the_default_streams_are_one():
    assert torch.library.softwave.current_stream().cuda_stream == 0
    blocking = hip.new("hipStreamCreate")
    for user in USERS.values():
        memory = user.make()
        user.add(memory, 1.0)
        with held(blocking) as released:
            user.add(memory, 1.0)
            hip.add(memory, 1.0, blocking)
            expect(user.read(memory), 3)
            assert released.is_set()


def case_free_memory_is_one_figure():
    def free_bytes():
        (figure,) = {user.free_bytes() for user in USERS.values()}
        return figure

    gc.collect()
    torch.library.softwave.empty_cache()
    python.synchronize()
    before, size = free_bytes(), 1 << 24
    address = hip.new("hipMalloc", size)
    array = python.device.empty(size, np.uint8)
    tensor = torch.library.empty(size, dtype=torch.library.uint8, device="softwave")
    assert free_bytes() == before - 3 * size
    del array, tensor
    hip.call("hipFree", address)
    assert hip.free_bytes() == before - size  # PyTorch keeps its block, as on a card
    torch.library.softwave.empty_cache()
    assert free_bytes() == before


def case_a_view_keeps_its_memory_alive():
    tensor, array = softwave.as_tensor(python.make())[:], python.device.from_dlpack(torch.make())
    gc.collect()
    python.synchronize()
    for user in (python, torch):
        user.add(user.make(), 5.0)  # it would get the same memory if that were free
    expect(torch.read(tensor), 0)
    expect(array.numpy(), 0)


def case_misfits_are_refused():
    library, kernel = torch.library, python.module["add"][1, N]
    with pytest.raises(softwave.LaunchError, match="float32, not of bfloat16"):
        kernel(torch.make().to(library.bfloat16), 1.0)
    with pytest.raises(softwave.LaunchError, match="is a host Tensor"):
        kernel(library.zeros(N), 1.0)
    with pytest.raises(ValueError, match="C-contiguous"):
        python.device.from_dlpack(torch.make()[::2])
    with pytest.raises(ValueError, match="overruns the allocation by 4"):
        python.device.from_address(hip.make(), N + 1, np.float32)
    with pytest.raises(ValueError, match="is in no allocation"):
        python.device.from_address(np.zeros(N).ctypes.data, N)
    np.testing.assert_array_equal(python.device.array(torch.make()[::2]), np.arange(0, N, 2))


def case_another_gpu_is_a_device_apart():
    other = users.Python(gpu="gfx942")
    assert other.device != python.device == softwave.Device(python.device.product)
    assert hip.target == python.device.target
    with pytest.raises(softwave.LaunchError, match="is a tensor of another Device"):
        other.add(torch.make(), 1.0)
    with pytest.raises(ValueError, match="not on PyTorch's device"):
        softwave.as_tensor(other.make())
    other.add(array := other.make(), 1.0)
    expect(array.numpy(), 1)


def case_triton_takes_every_users_memory():
    from triton_kernel import add

    for user in USERS.values():
        memory = user.make()
        hip.add(memory, 1.0)
        add[(1,)](memory if user is not hip else python.array_over(memory), 10.0, N)
        torch.add(memory, 100.0)
        expect(user.read(memory), 111)


def case_hip_python_shares_the_device():
    from hip import hip as bindings

    status, memory = bindings.hipMalloc(4 * N)
    tensor = torch.make()
    kind = bindings.hipMemcpyKind.hipMemcpyDeviceToDevice
    assert (status, *bindings.hipMemcpy(memory, tensor.data_ptr(), 4 * N, kind)) == (0, 0)
    python.add(memory, 2.0)
    expect(python.device.from_address(memory, N).numpy(), 2)


def case_a_reset_spares_what_python_owns():
    tensor, array, address = torch.make(), python.make(), hip.make()
    ours, theirs = python.device.stream(), torch.library.softwave.Stream()
    stale = torch.tensor_over(address)
    product = (tensor @ tensor).item()
    hip.call("hipDeviceReset")
    del hip.module
    assert hip.status("hipFree", address) == users.INVALID_VALUE
    stale.cpu()  # its values are gone, but the process is not
    assert (tensor @ tensor).item() == product
    python.add(array, 1.0, ours)
    with theirs:
        torch.add(tensor, 1.0)
    hip.synchronize()
    for memory in (tensor, array):
        hip.add(memory, 1.0)
        expect(hip.read(memory), 2)


def outcome(case):
    try:
        case()
    except BaseException:
        return traceback.format_exc()
    return "passed"


if __name__ == "__main__":
    cases = {name: case for name, case in globals().items() if name.startswith("case_")}
    print(json.dumps({name: outcome(case) for name, case in cases.items()}))
