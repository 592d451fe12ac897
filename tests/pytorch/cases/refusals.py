"""What PyTorch refuses on the CPU, the device refuses too, and the nearest good call passes."""

import pytest
import torch
from torch.nn import functional as f

from tests.pytorch.cases.harness import DEVICE

REFUSALS = (RuntimeError, IndexError, ValueError)


def refused(attempts):
    """Each is a function of one value, then a good value and bad ones."""
    for attempt, good, *bad in attempts:
        line = attempt.__code__.co_firstlineno
        for device in ("cpu", DEVICE):
            with torch.device(device):
                attempt(good)
                torch.softwave.synchronize()
                for value in bad:
                    with pytest.raises(REFUSALS):
                        attempt(value)
                        torch.softwave.synchronize()
                        pytest.fail(f"{device} accepts {value} at line {line}")


def pair(value, first=0):
    return torch.tensor([first, value])


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype)


NAN, LONG, INT, BOOL = float("nan"), torch.int64, torch.int32, torch.bool
SINGLE, DOUBLE = torch.float32, torch.float64


def case_probabilities():
    refused(
        [
            (lambda p: f.binary_cross_entropy(pair(p), pair(0.5)), 1.0, 1.5, -0.5, NAN),
            (lambda p: f.binary_cross_entropy(pair(0.5), pair(p)), 1.0, 1.5, -0.5),
            (lambda p: torch.bernoulli(pair(p)), 1.0, 1.5, -0.5, NAN, 1),
            (lambda p: torch.native_dropout(ones(2), p, True), 1.0, 1.5, -0.5),
            (lambda std: torch.normal(ones(2), std), 0.0, -1.0),
            (lambda std: ones(2).log_normal_(0, std), 1.0, 0.0),
        ]
    )


def case_indices():
    refused(
        [
            (lambda i: f.embedding(pair(i), ones(3, 2)), 2, 3, -1),
            (lambda i: f.nll_loss(ones(2, 3), pair(i)), 2, 3, -1),
            (lambda i: f.max_unpool1d(ones(1, 2), pair(i)[None], 2), 3, 4, -1),
            (lambda t: ones(2).take(ones(1, dtype=t)), LONG, INT),
        ]
    )


def case_types_and_shapes():
    refused(
        [
            (lambda t: f.layer_norm(ones(2, 2), [2], ones(2, dtype=t)), SINGLE, DOUBLE),
            (lambda n: f.layer_norm(ones(2, 2), [2], ones(*n)), [2], [1, 2]),
            (lambda t: ones(2, dtype=t).argmax(), SINGLE, BOOL),
            (lambda t: torch.neg(ones(2), out=ones(2, dtype=t)), SINGLE, DOUBLE),
            (lambda t: torch.take(ones(2), pair(1), out=ones(2, dtype=t)), SINGLE, DOUBLE),
            (lambda n: torch.cat([(x := ones(4))[:2]], out=x[n : n + 2]), 2, 1, 0),
            (lambda n: f.unfold(ones(1, 2, 2), 1, dilation=n), 1, 0),
        ]
    )


def thorough_values():
    def bag(indices, offsets):
        return f.embedding_bag(indices, ones(3, 2), offsets)

    refused(
        [
            (lambda w: torch.multinomial(pair(w), 1), 1.0, 0.0, -1.0, NAN, float("inf")),
            (lambda w: torch.multinomial(pair(w, 2.0), 3, True), 0.0, -1.0, NAN),
            (lambda rate: torch.poisson(pair(rate)), 0.0, -1.0, NAN),
            (lambda std: torch.normal(ones(2), pair(std)), 0.0, -1.0),
            (lambda p: ones(2).bernoulli_(p), 1.0, 2.0),
            (lambda p: f.dropout(ones(2), p), 0.5, 2.0),
            (lambda low: f.rrelu(ones(2), low, 0.5, True), 0.25, 0.75),
            (lambda n: torch.randperm(n, dtype=torch.int8), 128, 129, -1),
            (lambda i: f.cross_entropy(ones(2, 3), pair(i), label_smoothing=0.1), -100, 3, -1),
            (lambda i: f.cross_entropy(ones(1, 3, 2), pair(i)[None]), 2, 3, -1),
            (lambda i: f.multi_margin_loss(ones(2, 3), pair(i)), 2, 3, -1),
            (lambda i: f.multilabel_margin_loss(ones(2), pair(i)), -1, 2, -2),
            (lambda i: f.one_hot(pair(i), 3), 2, 3, -1),
            (lambda i: bag(pair(i), pair(1)), 2, 3, -1),
            (lambda i: bag(pair(1), pair(i)), 2, 3),
            (lambda i: bag(pair(1), pair(1, i)), 0, 1),
            (lambda i: ones(3).gather(0, pair(i)), 2, 3, -1),
            (lambda i: ones(3).scatter(0, pair(i), 1), 2, 3, -1),
            (lambda i: ones(3).index_select(0, pair(i)), 2, 3, -1),
            (lambda i: ones(3).index_add(0, pair(i), ones(2)), 2, 3, -1),
            (lambda i: ones(3).index_copy(0, pair(i), ones(2)), 2, 3, -1),
            (lambda i: ones(3).index_fill(0, pair(i), 1), -3, 3, -4),
            (lambda i: ones(3).put(pair(i), ones(2)), -3, 3, -4),
            (lambda i: ones(3).index_put([pair(i)], ones(2), True), -3, 3, -4),
            (lambda i: torch.searchsorted(ones(2), ones(1), sorter=pair(i)), 1, 2, -1),
            (lambda i: torch.bincount(pair(i)), 1, -1),
            (lambda i: ones(2).repeat_interleave(pair(i)), 1, -1),
            (lambda n: ones(2).masked_scatter(ones(2, dtype=BOOL), ones(n)), 2, 1),
            (lambda x: torch.linalg.cholesky(pair(x, 1.0).diag()), 1.0, -1.0),
            (lambda x: torch.linalg.inv(pair(x, 1.0).diag()), 1.0, 0.0),
        ]
    )


def thorough_layers():
    def widened(extra):
        return f.conv_transpose1d(ones(1, 1, 2), ones(1, 1, 2), None, 2, 0, extra)

    refused(
        [
            (widened, 1, 2),
            (lambda n: f.conv1d(ones(1, 1, 2), ones(1, 1, 1), dilation=n), 1, 0),
            (lambda t: f.batch_norm(ones(2, 2), ones(2, dtype=t), ones(2)), SINGLE, DOUBLE),
            (lambda t: f.group_norm(ones(2, 2), 1, ones(2, dtype=t)), SINGLE, DOUBLE),
            (lambda t: f.nll_loss(ones(2, 2), pair(1), ones(2, dtype=t)), SINGLE, DOUBLE),
            (lambda t: f.mse_loss(ones(2, dtype=t), ones(2, dtype=t)), SINGLE, LONG),
            (lambda t: f.interpolate(ones(1, 1, 2, dtype=t), 4), torch.uint8, LONG),
            (lambda t: ones(2, 2, dtype=t) @ ones(2, 2, dtype=t), SINGLE, BOOL),
            (lambda p: torch.ops.aten._cdist_forward(ones(1, 2), ones(1, 2), p, None), 1.0, -1.0),
            (lambda n: ones(n).max(), 1, 0),
            (lambda n: ones(1).index_add(0, pair(0)[:1], ones(*n)), [1], []),
            (lambda n: torch.polygamma(n, ones(2)), 0, -1),
        ]
    )
