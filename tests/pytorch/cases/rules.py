"""The cases that are about PyTorch's rules, in one process, as starting it takes seconds."""

from tests.cases import run
from tests.pytorch.cases import autocast_lists, refusals, resizing

if __name__ == "__main__":
    for module in (autocast_lists, resizing, refusals):
        run(vars(module))
