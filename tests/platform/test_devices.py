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
    with pytest.raises(softwave.SetupError, match="hide every device"):
        softwave.Device()
