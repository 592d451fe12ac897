import triton
import triton.language as tl


@triton.jit
def add(values, amount, count: tl.constexpr):
    places = values + tl.arange(0, count)
    tl.store(places, tl.load(places) + amount)
