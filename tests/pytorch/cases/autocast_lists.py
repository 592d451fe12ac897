"""Our autocast against the lists that PyTorch's header has for its own GPUs."""

import re
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from softwave.integrations.torch import autocast
from tests.pytorch.cases.harness import DEVICE

POLICIES = {
    "LOWER_PRECISION_FP": autocast._in_lower_precision,
    "FP32": autocast._in_single_precision,
    "FP32_SET_OPT_DTYPE": autocast._with_single_result,
    "DIFFERENT_REDISPATCH_SIGNATURE": autocast._in_single_precision,
    "PROMOTE": autocast._in_widest_type,
}


def case_autocast_lists():
    header = Path(torch.__file__).with_name("include") / "ATen/autocast_mode.h"
    text = header.read_text().replace("\\\n", "")
    lists = re.findall(r"#define AT_FORALL_(?!\w*BACKENDS)(\w+)\(_\)(.*)", text)
    expected = {"binary_cross_entropy": autocast._refuse}  # banned in the .cpp file
    for kind, text in lists:
        names = re.findall(r'"(.+?)"', text) or re.findall(r"\b_\((.+?)\)", text)
        expected |= {name.replace(", ", "."): POLICIES[kind] for name in names}
    assert len(lists) == len(POLICIES) and dict(autocast.policies()) == expected


def case_every_operation_that_a_card_casts_or_bans():
    theirs, ours = (
        {
            name
            for name in torch._C._dispatch_get_registrations_for_dispatch_key(key)
            if name.startswith("aten::") and not re.search("cudnn|miopen", name)
        }
        for key in ("AutocastCUDA", "AutocastPrivateUse1")
    )
    assert len(theirs) > 100 and ours == theirs


def case_autocast_policies():
    x = torch.full((1, 1, 2, 2), 30000, dtype=torch.half).to(DEVICE)
    with torch.autocast(DEVICE, torch.half):
        assert functional.interpolate(x, size=1, mode="nearest-exact").dtype == torch.float32
        assert x.sum().item() == 120000 and torch.linalg.matrix_norm(x).item() == 60000
        assert x.softmax(0).dtype == torch.float32
        assert x.softmax(0, torch.half).dtype == x.sum(dtype=torch.half).dtype == torch.half
        assert torch.atan2(x, x.float()).dtype == torch.float32
        with pytest.raises(RuntimeError, match="Unexpected floating ScalarType"):
            torch.atan2(x.bfloat16(), x)
