import pytest

from softwave.runtime.visibility import device_uuid, visible_devices
from softwave.settings import Settings


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, [0, 1, 2, 3]),
        ({"HIP_VISIBLE_DEVICES": "3,1"}, [3, 1]),
        ({"HIP_VISIBLE_DEVICES": "3, 1"}, [3]),
        ({"CUDA_VISIBLE_DEVICES": "2"}, [2]),
        ({"CUDA_VISIBLE_DEVICES": "2", "HIP_VISIBLE_DEVICES": "1"}, [1]),
        ({"CUDA_VISIBLE_DEVICES": "2", "SOFTWAVE_BACKEND": "cuda"}, [0, 1, 2, 3]),
        ({"GPU_DEVICE_ORDINAL": "2"}, [0, 1, 2, 3]),
        ({"HIP_VISIBLE_DEVICES": "1,1,0"}, [1, 0]),
        ({"HIP_VISIBLE_DEVICES": "2,9,0"}, [2]),
        ({"HIP_VISIBLE_DEVICES": "-1"}, []),
        ({"HIP_VISIBLE_DEVICES": ""}, []),
        ({"ROCR_VISIBLE_DEVICES": "2,3", "HIP_VISIBLE_DEVICES": "1"}, [3]),
        ({"ROCR_VISIBLE_DEVICES": f"GPU-{device_uuid(2)}"}, [2]),
    ],
)
def test_visible_devices(environment, expected):
    """As in clr's rocdevice.cpp."""
    settings = Settings.from_environment(environment)
    selections = settings.rocr_visible_devices, settings.hip_visible_devices
    assert visible_devices(4, *selections) == expected
