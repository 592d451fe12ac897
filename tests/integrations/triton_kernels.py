"""Triton kernels of the usual kinds, each behind a function that takes and returns tensors."""

import torch
import triton
import triton.language as tl


@triton.jit
def add_kernel(out, x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


def add(x, y, out=None):
    out = torch.empty_like(x) if out is None else out
    add_kernel[(triton.cdiv(x.numel(), 1024),)](out, x, y, x.numel(), BLOCK=1024)
    return out


@triton.jit
def softmax_kernel(out, x, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + column, column < width
    row = tl.load(x + at, inside, float("-inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), inside)


def softmax(x):
    out, (rows, width) = torch.empty_like(x), x.shape
    softmax_kernel[(rows,)](out, x, width, BLOCK=triton.next_power_of_2(width))
    return out


@triton.jit
def layer_norm_kernel(out, x, weight, bias, width, epsilon, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + column, column < width
    row = tl.load(x + at, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / width, 0.0)
    normal = centred / tl.sqrt(tl.sum(centred * centred) / width + epsilon)
    result = normal * tl.load(weight + column, inside) + tl.load(bias + column, inside)
    tl.store(out + at, result, inside)


def layer_norm(x, weight, bias):
    out, (rows, width) = torch.empty_like(x), x.shape
    block = triton.next_power_of_2(width)
    layer_norm_kernel[(rows,)](out, x, weight, bias, width, 1e-5, BLOCK=block)
    return out


@triton.jit
def matmul_kernel(c, a, b, m, n, k, b_down, b_across, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0.0)
        at = inner[:, None] * b_down + columns * b_across
        sums = tl.dot(left, tl.load(b + at, (inner[:, None] < k) & (columns < n), 0.0), sums)
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))


def matmul(a, b, tile=32, depth=32, **options):
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty(m, n, dtype=torch.float32)
    grid = (triton.cdiv(m, tile), triton.cdiv(n, tile))
    matmul_kernel[grid](c, a, b, m, n, k, *b.stride(), TILE=tile, DEPTH=depth, **options)
    return c


@triton.jit
def attention_kernel(out, q, k, v, length, scale, WIDTH: tl.constexpr, TILE: tl.constexpr):
    """Causal. Keeps a running maximum and total, so that no whole row of scores is ever held."""
    head = tl.program_id(1) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    queries = tl.load(q + head + rows * WIDTH, rows < length, 0.0)
    highest = tl.full((TILE,), float("-inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    sums = tl.zeros((TILE, WIDTH), tl.float32)
    for tile in range(tl.program_id(0) + 1):
        seen = tile * TILE + tl.arange(0, TILE)
        at, inside = head + seen[:, None] * WIDTH, seen[:, None] < length
        scores = tl.dot(queries, tl.trans(tl.load(k + at, inside, 0.0))) * scale
        scores = tl.where(seen[None, :] <= rows, scores, float("-inf"))
        raised = tl.maximum(highest, tl.max(scores, 1))
        weights, decay = tl.exp(scores - raised[:, None]), tl.exp(highest - raised)
        total = total * decay + tl.sum(weights, 1)
        values = tl.load(v + at, inside, 0.0)
        sums = tl.dot(weights.to(values.dtype), values, sums * decay[:, None])
        highest = raised
    tl.store(out + head + rows * WIDTH, sums / total[:, None], rows < length)


def attention(q, k, v, tile=32):
    out, (heads, length, width) = torch.empty_like(q), q.shape
    grid = (triton.cdiv(length, tile), heads)
    attention_kernel[grid](out, q, k, v, length, width**-0.5, WIDTH=width, TILE=tile)
    return out
