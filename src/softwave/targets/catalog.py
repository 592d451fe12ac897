"""The GPUs on offer."""

from softwave.targets.chips.gfx90a import MI210, MI250X
from softwave.targets.chips.gfx942 import MI300X
from softwave.targets.chips.gfx1030 import RX_6900_XT
from softwave.targets.chips.gfx1100 import RX_7900_XTX
from softwave.targets.chips.gfx1151 import RADEON_8060S
from softwave.targets.chips.gfx1201 import RX_9070_XT
from softwave.targets.gpu import Gpu

# One for each target, and then with the further products that share a target.
GPUS: tuple[Gpu, ...] = (RADEON_8060S, RX_7900_XTX, RX_6900_XT, RX_9070_XT, MI210, MI300X)
PRODUCTS: tuple[Gpu, ...] = (*GPUS, MI250X)
DEFAULT_GPU = RADEON_8060S
