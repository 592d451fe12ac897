"""Which Python devices are one, and how long a platform lasts."""

import gc
import weakref

import numpy as np
import pytest

import softwave


def test_equal_settings_name_one_device(backend, monkeypatch):
    device = softwave.Device("gfx1100", backend=backend)
    monkeypatch.setenv("SOFTWAVE_GPU", "Radeon RX 7900 XTX")
    monkeypatch.setenv("SOFTWAVE_CFLAGS", "-DVALUE=7")
    again = softwave.Device(backend=backend)
    assert again == device
    array = device.zeros(1, np.int32)
    again.compile("__global__ void put(int* p) { *p = VALUE; }")["put"][1, 1](array)
    assert array.numpy().tolist() == [7]


@pytest.mark.parametrize("options", [{"gpu": "gfx90a"}, {"threads": 3}, {"check": True}])
def test_other_settings_name_another_device(options):
    usual = {"gpu": "gfx1100", "backend": "cpu", "threads": 2}
    assert softwave.Device(**usual | options) != softwave.Device(**usual)


def test_a_platform_lasts_as_long_as_something_of_its_own():
    device = softwave.Device("gfx1030", backend="cpu", threads=5)
    platform, array = weakref.ref(device._context.platform), device.array([1, 2])
    del device
    gc.collect()
    assert array.numpy().tolist() == [1, 2]
    del array
    gc.collect()
    assert platform() is None


def test_hidden_devices_are_hidden_from_python(monkeypatch):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "")
    assert softwave.device_count() == 0
    with pytest.raises(softwave.SetupError, match="hides every device"):
        softwave.Device()


STORE = "__global__ void store(int* p) { *p = 7; }"


def test_a_fault_that_one_object_clears_reaches_others_whose_work_it_dropped():
    guilty, busy, idle = (softwave.Device("gfx1100", backend="cpu") for _ in range(3))
    bad, good = guilty.compile(STORE)["store"], busy.compile(STORE)["store"]
    array, other = busy.zeros(1, np.int32), idle.zeros(1, np.int32)
    idle.synchronize()
    bad[1, 1](None)
    good[1, 1](array)
    with pytest.raises(softwave.MemoryFault):
        guilty.synchronize()
    with pytest.raises(softwave.KernelFault, match=r"may have been dropped.*MemoryFault"):
        array.numpy()
    assert other.numpy().tolist() == [0]
    good[1, 1](array)
    assert array.numpy().tolist() == [7]
    guilty.synchronize()


def test_an_exit_handler_can_save_arrays_after_a_fault_that_still_fails_the_run(
    softwave_cli, tmp_path
):
    (script := tmp_path / "save.py").write_text(f"""if True:
        import atexit
        atexit.register(lambda: print(array.numpy().tolist()))
        import softwave
        device = softwave.Device()
        array = device.array([1, 2])
        device.compile({STORE!r})["store"][1, 1](None)
    """)
    result = softwave_cli("run", script, check=False)
    assert (result.returncode, result.stdout) == (70, "[1, 2]\n")


def test_variables_count_until_a_call_needs_a_device(softwave_cli, tmp_path):
    (script := tmp_path / "late.py").write_text("""if True:
        import ctypes, os
        number = ctypes.c_int()
        ctypes.CDLL("libhiprtc.so").hiprtcVersion(ctypes.byref(number), ctypes.byref(number))
        os.environ.update(SOFTWAVE_DEVICES="4", HIP_VISIBLE_DEVICES="0,1")
        ctypes.CDLL("libamdhip64.so").hipGetDeviceCount(ctypes.byref(number))
        print(number.value)
    """)
    assert softwave_cli("run", script).stdout == "2\n"


def test_a_python_signal_handler_runs_during_an_endless_hsa_wait(softwave_cli, tmp_path):
    """The signal goes to another thread, so it does not interrupt the sleep."""
    (script := tmp_path / "alarm.py").write_text("""if True:
        import ctypes as c, os, signal, threading
        hsa, handle = c.CDLL("libhsa-runtime64.so"), c.c_uint64()
        hsa.hsa_init()
        hsa.hsa_signal_create(c.c_int64(1), 0, None, c.byref(handle))
        signal.signal(signal.SIGUSR1, lambda *_: os._exit(0))
        threading.Timer(1, signal.raise_signal, [signal.SIGUSR1]).start()
        hsa.hsa_signal_wait_scacquire(handle, 0, c.c_int64(0), c.c_uint64(2**64 - 1), 0)
        os._exit(1)
    """)
    assert softwave_cli("run", script, timeout=60).returncode == 0


def test_a_device_that_is_not_shared_is_a_gpu_of_its_own():
    usual = softwave.Device("gfx1100", backend="cpu")
    own = softwave.Device("gfx1100", backend="cpu", shared=False)
    own.stack_bytes = 64
    assert own != usual and usual.stack_bytes == 1024
    with pytest.raises(softwave.LaunchError):
        own.compile(STORE)["store"][1, 1](usual.zeros(1, np.int32))
