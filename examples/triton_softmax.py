"""An ordinary Triton script. `softwave run` points it at the simulated GPU."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(out, x, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at)
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers))


driver = triton.runtime.driver.active
x = torch.randn(100, 512, device=driver.get_active_torch_device())
out = torch.empty_like(x)
softmax[(100,)](out, x, WIDTH=512)
torch.testing.assert_close(out, x.softmax(1))
print(f"softmax on {driver.get_current_target().arch} matches PyTorch")
