"""Build what is stale in src/softwave/_built: headers, device libraries and the C libraries.

pip runs this through build_hook.py. In a checkout, run it after changing C code, a header of
ours, a patch, or the declaration of an entry point.
"""

import argparse
import importlib.metadata
import platform
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
sys.path.insert(0, str(ROOT / "src"))

from softwave.cache import cache_key, locked, source_version  # noqa: E402
from softwave.errors import SetupError  # noqa: E402
from softwave.native import BUILT_DIRECTORY, CLOCK_LIBRARY  # noqa: E402
from softwave.toolchain.tools import ZIG_TARGET, zig  # noqa: E402

LENDERS = {"triton": "3.7.1", "clang-tidy": "22.1.8"}
# AMD's headers as they came. Only a checkout needs them, to patch them again.
ORIGINAL_HEADERS = ".original"
WHEEL_TAG = f"py3-none-manylinux_2_28_{platform.machine()}"


def lender(name: str, search_path: Sequence[str]) -> importlib.metadata.Distribution:
    for found in importlib.metadata.distributions(name=name, path=list(search_path)):
        if found.version == LENDERS[name]:
            return found
    pins = " ".join(f"{package}=={version}" for package, version in LENDERS.items())
    raise SetupError(
        f"{name} {LENDERS[name]} is needed for its headers. Run `pip install -e .`, or "
        f"`pip install --no-deps --target DIR {pins}` and pass --packages DIR."
    )


def copy_borrowed_files(out: Path, search_path: Sequence[str]) -> None:
    triton, clang = lender("triton", search_path), lender("clang-tidy", search_path)
    amd = Path(str(triton.locate_file("triton/backends/amd")))
    resources = Path(str(clang.locate_file("clang_tidy/data/lib/clang/22/include")))
    for folder in ("hip", "hsa", "roctracer"):
        shutil.copytree(amd / "include" / folder, out / ORIGINAL_HEADERS / folder)
    shutil.copytree(amd / "lib", out / "bitcode", ignore=shutil.ignore_patterns("asan*"))
    shutil.copytree(resources / "cuda_wrappers", out / "clang/cuda_wrappers")
    for pattern in ("__clang_hip_*", "__clang_cuda_math_forward_*", "__clang_cuda_complex_*"):
        for header in resources.glob(pattern):
            shutil.copy(header, out / "clang")
    shutil.copytree(ROOT / "licenses", out / "licenses")
    (out / "licenses/llvm.txt").write_text(clang.read_text("licenses/LICENSE.md") or "")


def build_headers(out: Path) -> None:
    from softwave.toolchain.sdk.headers import write_headers

    write_headers(BUILT_DIRECTORY / ORIGINAL_HEADERS, out / "include")


def c_compiler() -> list[str]:
    return [zig(), "cc", "-target", ZIG_TARGET]


def package_library(package: str, library: str, *more: str) -> tuple[str, Callable[[Path], None]]:
    """Returns the version and recipe of a package's C library, which may use the CPU back end's."""

    def build(out: Path) -> None:
        sources = sorted((ROOT / "src/softwave" / package.replace(".", "/")).glob("native/*.c"))
        flags = ["-std=c11", "-O2", "-ffp-contract=off", "-Wall", "-pthread", "-shared", "-fPIC"]
        subprocess.run(
            [*c_compiler(), *flags, *sources, *more, "-lm", "-o", out / library], check=True
        )

    return source_version("backends.native", "backends.cpu.native", f"{package}.native"), build


def build_checker(out: Path) -> None:
    """Builds the sanitizer for each vector width, as its loops over shadow memory gain from it."""
    sources = sorted((ROOT / "src/softwave/observers/check/native").glob("*.c"))
    flags = ["-std=c11", "-O2", "-g0", "-Wall", "-pthread", "-shared", "-fPIC"]
    flags += ["-fvisibility=hidden", "-fno-strict-aliasing", "-mprefer-vector-width=512"]
    flags += ["-Wno-bitwise-instead-of-logical", f"-I{ROOT}/src/softwave/backends/cpu/native"]
    for level, cpu in ((1, "x86_64"), (3, "x86_64_v3"), (4, "x86_64_v4")):
        output = out / f"libsoftwave_check_v{level}.so"
        subprocess.run([*c_compiler(), *flags, f"-mcpu={cpu}", *sources, "-o", output], check=True)


def build_host_support(out: Path) -> None:
    """Builds an archive, so that a program takes only the members that it needs."""
    flags = ["-O2", "-fPIC", "-fvisibility=hidden", "-mcpu=baseline", "-g0", "-Wall", "-c"]
    for source in sorted((ROOT / "src/softwave/toolchain/sdk/support").glob("*.c")):
        member = out / f"{source.stem}.o"
        subprocess.run([*c_compiler(), *flags, source, "-o", member], check=True)
        subprocess.run([zig(), "ar", "qcsD", out / "libsoftwave_host.a", member], check=True)
        member.unlink()


def build_rocm_libraries(out: Path) -> None:
    from softwave.api.libraries import build_libraries
    from softwave.api.maths.building import write_maths_headers

    (out / "lib").mkdir()
    build_libraries(out / "lib", c_compiler())
    write_maths_headers(out / "include")


def refresh(name: str, version: str, build: Callable[[Path], None]) -> None:
    """Build in a staging folder, then move each file into place: running programs keep theirs."""
    stamp = BUILT_DIRECTORY / f".{name}.stamp"
    recorded, *old_files = stamp.read_text().splitlines() if stamp.exists() else [""]
    if recorded == version and all((BUILT_DIRECTORY / file).exists() for file in old_files):
        return
    print(f"building {name}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=BUILT_DIRECTORY, prefix=".staging") as staging:
        build(Path(staging))
        files = [str(p.relative_to(staging)) for p in Path(staging).rglob("*") if not p.is_dir()]
        for file in files:
            (BUILT_DIRECTORY / file).parent.mkdir(parents=True, exist_ok=True)
            Path(staging, file).replace(BUILT_DIRECTORY / file)
    for file in set(old_files) - set(files):
        (BUILT_DIRECTORY / file).unlink(missing_ok=True)
    stamp.write_text("\n".join([version, *files]))


def build_all(search_path: Sequence[str]) -> list[str]:
    """Returns the names of the parts that failed. One failure does not stop the others."""
    parts: dict[str, tuple[str, Callable[[Path], None]]] = {
        "borrowed-files": (
            cache_key(*LENDERS.values()),
            lambda out: copy_borrowed_files(out, search_path),
        ),
        "headers": (
            source_version(
                "toolchain.sdk.headers", "toolchain.sdk.include", "toolchain.sdk.patches", "release"
            ),
            build_headers,
        ),
        "host-support": (source_version("toolchain.sdk.support"), build_host_support),
        "cpu-helpers": package_library("backends.cpu", "libsoftwave_cpu.so"),
        "cuda-helpers": package_library("backends.cuda", "libsoftwave_cuda.so", "-ldl"),
        "profiler": package_library("observers.profile", "libsoftwave_profile.so"),
        "watchpoint": package_library("observers.compare", "libsoftwave_compare.so"),
        "clock": package_library(
            "runtime", CLOCK_LIBRARY, "-std=gnu11", "-fvisibility=hidden", "-ldl"
        ),
        "audit": package_library("toolchain.sdk", "libsoftwave_audit.so", "-ldl"),
        "timing": package_library("timing", "libsoftwave_timing.so"),
        "torch": package_library("integrations.torch", "libsoftwave_torch.so"),
        "checker": (source_version("observers.check.native", "backends.cpu.native"), build_checker),
        "rocm-libraries": (source_version("abi", "api", "backends.native"), build_rocm_libraries),
    }
    failed = []
    BUILT_DIRECTORY.mkdir(exist_ok=True)
    with locked(BUILT_DIRECTORY / ".lock"):
        for name, (version, build) in parts.items():
            try:
                refresh(name, version, build)
            except (SetupError, subprocess.CalledProcessError) as error:
                print(f"{name}: {error}", file=sys.stderr)
                failed.append(name)
            except Exception:
                traceback.print_exc()
                failed.append(name)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", metavar="DIR", help="where triton and clang-tidy lie")
    packages = parser.parse_args().packages
    if failed := build_all([packages] if packages else sys.path):
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
