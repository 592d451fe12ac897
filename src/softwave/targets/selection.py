"""Finds the GPU that a user names."""

from __future__ import annotations

from softwave.errors import SetupError
from softwave.settings import Settings
from softwave.targets.catalog import DEFAULT_GPU, PRODUCTS
from softwave.targets.gpu import Gpu


def find_gpu(name: str, *, xnack: bool = False) -> Gpu:
    """`name` is a target or a product, with any features (`gfx90a:xnack+`), or a TOML file.

    `xnack` is the setting of that feature where the name gives none.
    """
    if name.lower().endswith(".toml"):
        from softwave.targets.variants import read_variant

        return read_variant(name, lambda base: _find_product(base, xnack))
    return _find_product(name, xnack)


def selected_gpu(settings: Settings) -> Gpu:
    return find_gpu(settings.gpu or DEFAULT_GPU.target, xnack=settings.xnack)


def _find_product(name: str, xnack: bool) -> Gpu:
    """Ignores case, spacing and the brand."""
    chip, *settings = name.split(":")
    wanted = _essence(chip)
    for gpu in PRODUCTS:
        if wanted in (gpu.target, _essence(gpu.product)):
            return _with_features(gpu, settings, xnack)
    choices = ", ".join(f"{gpu.target} ({gpu.product})" for gpu in PRODUCTS)
    raise SetupError(
        f"unknown GPU {name!r}; softwave can be: {choices}, or a variant in a .toml file"
    )


def _essence(name: str) -> str:
    letters = "".join(filter(str.isalnum, name.lower()))
    for brand in ("amd", "radeon", "instinct", "rx"):
        letters = letters.removeprefix(brand)
    return letters.removesuffix("graphics")


def _with_features(gpu: Gpu, settings: list[str], xnack: bool) -> Gpu:
    features = dict(gpu.target_features)
    if "xnack" in features and xnack:
        features["xnack"] = True
    choices = [feature + sign for feature in features for sign in "+-"]
    for setting in (setting.strip().lower() for setting in settings):
        if setting not in choices:
            offered = f"choose from {', '.join(choices)}" if choices else "it has none"
            raise SetupError(f"{setting!r} is no target feature of {gpu.target}; {offered}")
        features[setting[:-1]] = setting.endswith("+")
    changed = tuple(features.items())
    return gpu if changed == gpu.target_features else gpu._replace(target_features=changed)
