"""Operations stated as others, so that autograd finds their gradients."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import composite, decomposed


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@composite("_thnn_fused_lstm_cell")
def lstm_cell(
    inputs: Tensor,
    hidden: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    gates = _biased(inputs, input_bias) + _biased(hidden, hidden_bias)
    admit, forget, candidate, emit = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, gates


@composite("_thnn_fused_gru_cell")
def gru_cell(
    inputs: Tensor,
    hidden: Tensor,
    state: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    p, q = _biased(inputs, input_bias).chunk(3, 1), _biased(hidden, hidden_bias).chunk(3, 1)
    candidate = torch.tanh(p[2] + torch.sigmoid(p[0] + q[0]) * q[2])
    return candidate + torch.sigmoid(p[1] + q[1]) * (state - candidate), candidate


for _name in ("grid_sampler_2d", "multi_margin_loss", "multilabel_margin_loss_forward"):
    composite(_name)(partial(decomposed, _name))


@composite("_weight_norm_interface")
def weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    norms = torch.norm_except_dim(direction, 2, dim)
    return direction * (length / norms), norms


@composite("_cdist_forward")
def distances(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(a[..., :, None, :] - b[..., None, :, :], p, -1)


@composite("_pdist_forward")
def pairwise_distances(x: Tensor, p: float = 2) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


@composite("rrelu_with_noise")
def random_leaky_relu(
    x: Tensor,
    noise: Tensor,
    lower: float = 0.125,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Any = None,
) -> Tensor:
    slope = noise.uniform_(lower, upper, generator=generator) if training else (lower + upper) / 2
    return torch.where(x > 0, x, x * slope)


@composite("_embedding_bag_forward_only")
@composite("_embedding_bag")
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor, ...]:
    """Reduces bags of embeddings.

    Only the first result is for the caller; the others would serve a backward kernel.
    """
    count = len(offsets) - include_last_offset
    bags = torch.searchsorted(offsets, torch.arange(len(indices), device=table.device), right=True)
    bags = bags.masked_fill(indices == padding_idx, 0)  # bag 0 takes what is left out
    rows = torch.embedding(table, indices, -1, scale_grad_by_freq, sparse)
    rows = rows if weights is None else rows * weights[:, None]
    results = table.new_zeros(count + 2, table.shape[1]).scatter_reduce(
        0, bags[:, None].expand_as(rows), rows, ("sum", "mean", "amax")[mode], include_self=False
    )
    return results[1 : count + 1].clone(), bags, bags, bags
