"""A storage that grows takes all its views along, as on the CPU."""

import warnings

import pytest
import torch

from tests.pytorch.cases.harness import DEVICE, agree

GROWTHS = (
    lambda x: x.resize_(4096),
    lambda x: x[1:].resize_(64, 64),
    lambda x: x.resize_as_(x.new_empty(4096)),
    lambda x: x.set_(x.untyped_storage(), 1, (64, 64), (1, 64)),
    lambda x: x.new_empty(0).set_(x.untyped_storage(), 0, (4096,)),
    lambda x: x.untyped_storage().resize_(1 << 14),
    lambda x: torch.neg(x.new_ones(4096), out=x[:0]),
    lambda x: torch.cat([x.new_ones(4096)], out=x[2:]),
    lambda x: torch.ones(4096, out=x[:0]),
)


def case_views_follow():
    for grow in GROWTHS:

        def views(x, grow=grow):
            first, storage = x[:2], x.untyped_storage()
            with warnings.catch_warnings(action="ignore"):  # of an `out` that was not empty
                grow(x)
            kept = first.clone()
            x.new_empty(0).set_(storage).fill_(7)
            return kept, first, torch.tensor(storage.nbytes(), device=x.device)

        agree(views, torch.arange(4.0))


def case_a_storage_gives_its_memory_back_and_takes_more():
    before = torch.softwave.memory_allocated()
    x = torch.ones(1024, device=DEVICE)
    storage = x.untyped_storage()
    assert storage.resizable() and storage.resize_(0).nbytes() == 0
    assert torch.softwave.memory_allocated() == before
    with pytest.raises(RuntimeError, match="resized to nothing"):
        x.cpu()
    storage.resize_(8192)
    assert x.fill_(2).tolist() == [2] * 1024 and torch.softwave.memory_allocated() == before + 8192
    with pytest.raises(RuntimeError, match="not resizable"):
        storage[:4].resize_(8)
    assert storage.new().resize_(8).device == x.device
    del x, storage
    assert torch.softwave.memory_allocated() == before
