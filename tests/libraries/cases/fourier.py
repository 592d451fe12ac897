"""hipFFT against NumPy."""

from itertools import product

import numpy as np

from tests.cases import choose, run
from tests.libraries.cases.harness import Library, OnDevice, close, ints, random

fft = Library("libhipfft.so.0")
KINDS = {"C2C": 0x29, "R2C": 0x2A, "C2R": 0x2C, "Z2Z": 0x69, "D2Z": 0x6A, "Z2D": 0x6C}
PRECISIONS = choose(("R", "C", np.float32, np.complex64), ("D", "Z", np.float64, np.complex128))
SHAPES = [(1,), (2,), (360,), (61 * 7,), (67,), (2 * 1009,), (9, 16), (131, 5), (3, 71, 6), (1, 4)]


def plan(kind, shape, batch):
    return fft.create("hipfftPlanMany", len(shape), ints(*shape), *[0] * 6, KINDS[kind], batch)


def case_complex():
    for (_, c, _, dtype), shape in product(PRECISIONS, SHAPES):
        x, axes, kind = random(dtype, 3, *shape), range(1, len(shape) + 1), f"{c}2{c}"
        given, out, made = OnDevice(x), OnDevice(0 * x), plan(kind, shape, 3)
        fft.call(f"hipfftExec{kind}", made, given, out, -1)
        close(out, np.fft.fftn(np.complex128(x), axes=axes))
        fft.call(f"hipfftExec{kind}", made, given, given, 1)
        close(given, np.fft.ifftn(np.complex128(x), axes=axes, norm="forward"))
        fft.hipfftDestroy(made)


def case_real():
    for (r, c, dtype, pairs), shape in product(PRECISIONS, SHAPES):
        x, axes = random(dtype, 2, *shape), range(1, len(shape) + 1)
        spectrum = np.fft.rfftn(np.float64(x), axes=axes)
        out, back = OnDevice(np.zeros_like(spectrum, pairs)), OnDevice(0 * x)
        there, home = plan(f"{r}2{c}", shape, 2), plan(f"{c}2{r}", shape, 2)
        fft.call(f"hipfftExec{r}2{c}", there, OnDevice(x), out)
        close(out, spectrum)
        fft.call(f"hipfftExec{c}2{r}", home, out, back)
        close(back, x * x[0].size)

        padded = np.zeros(spectrum.shape, pairs)
        padded.view(dtype)[..., : shape[-1]] = x
        fft.call(f"hipfftExec{r}2{c}", there, both := OnDevice(padded), both)
        close(both, spectrum)
        fft.call(f"hipfftExec{c}2{r}", home, both, both)
        close(both.get().view(dtype)[..., : shape[-1]], x * x[0].size)


def case_layouts_and_scale():
    x, made = random(np.complex64, 2, 6, 9, 3), fft.create("hipfftCreate")
    out, layouts = OnDevice(np.zeros((5, 7, 2), x.dtype)), (ints(6, 9), 3, 162, ints(5, 7), 2, 1)
    fft.hipfftExtPlanScaleFactor(made, 0.5)
    fft.hipfftMakePlanMany(made, 2, ints(5, 7), *layouts, KINDS["C2C"], 2, np.zeros(1))
    fft.hipfftExecC2C(made, OnDevice(x), out, -1)
    close(out.get().transpose(2, 0, 1), np.fft.fft2(x[:, :5, :7, 0]) / 2)
    made = fft.create("hipfftPlan2d", 6, 27, KINDS["C2C"])
    fft.hipfftExecC2C(made, both := OnDevice(x[0].reshape(6, 27)), both, -1)
    close(both, np.fft.fft2(x[0].reshape(6, 27)))


def case_a_scale_counts_only_before_the_plan_is_made():
    x, early = random(np.complex64, 4), fft.create("hipfftCreate")
    assert fft.status("hipfftExtPlanScaleFactor", early, float("inf")) == 4
    fft.hipfftExtPlanScaleFactor(early, 0.5)
    fft.hipfftMakePlan1d(early, 4, KINDS["C2C"], 1, 0)
    for made, scale in ((early, 0.5), (plan("C2C", (4,), 1), 1)):
        fft.hipfftExtPlanScaleFactor(made, 0.25)
        fft.hipfftExecC2C(made, both := OnDevice(x), both, -1)
        close(both, scale * np.fft.fft(x))


def case_a_distance_of_zero_is_the_default():
    x, layout = random(np.complex64, 3, 4), (ints(4), 1, 0)
    made = fft.create("hipfftPlanMany", 1, ints(4), *layout, *layout, KINDS["C2C"], 3)
    fft.hipfftExecC2C(made, OnDevice(x), out := OnDevice(0 * x), -1)
    close(out, np.fft.fft(x))
    negative = (np.zeros(1), 1, ints(4), 0, 1, -4, 0, 1, 4, KINDS["C2C"], 3)
    assert fft.status("hipfftPlanMany", *negative) == 4


def case_statuses():
    place, data = np.zeros(1), OnDevice(np.zeros(8))
    assert fft.status("hipfftPlan1d", place, 0, KINDS["C2C"], 1) == 8
    assert fft.status("hipfftPlan1d", place, 4, 7, 1) == 14
    assert fft.status("hipfftPlan2d", place, 1 << 20, 1 << 20, KINDS["C2C"]) == 16
    made = fft.create("hipfftPlan1d", 4, KINDS["C2C"], 1)
    assert fft.status("hipfftExecC2C", made, data, 0, -1) == 6
    assert fft.status("hipfftExecZ2Z", made, data, data, -1) == 1
    fft.hipfftDestroy(made)
    assert fft.status("hipfftExecC2C", made, data, data, -1) == 1


run(globals())
