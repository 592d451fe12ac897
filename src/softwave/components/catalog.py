"""What each component consists of, and which one supplies a header, CMake package or library."""

from typing import NamedTuple

HEADERS = "headers"


class Component(NamedTuple):
    summary: str
    download_mb: int
    """Of Debian's build, so that the list needs no network."""
    unpacked_mb: int


class Project(NamedTuple):
    """One of ROCm's projects. `headers` has its development files, and `component` its library."""

    includes: tuple[str, ...]
    """Its entries in include/."""
    cmake: tuple[str, ...]
    header_packages: tuple[str, ...]
    """One package under each of its names: first AMD's, then Debian's."""
    component: str | None = None
    library_packages: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    """As the linker's -l takes them."""
    data: tuple[str, ...] = ()
    """Its other folders in a ROCm tree, or in a distribution's /usr."""


def _header_only(name: str, include: str = "") -> Project:
    return Project((include or name,), (name,), (f"{name}-dev", f"lib{name}-dev"))


def _library(name: str, soversion: int, component: str, *data: str) -> Project:
    return _header_only(name)._replace(
        component=component,
        library_packages=(name, f"lib{name}{soversion}"),
        libraries=(name,),
        data=data,
    )


HIP = Project(("hip",), (), ("hip-dev", "libamdhip64-dev"))
DEVICE_LIBRARIES = Project(
    (), (), ("rocm-device-libs", "rocm-device-libs-22"), data=("amdgcn/bitcode",)
)
ROCM_CMAKE = Project(
    (),
    ("ROCM", "ROCmCMakeBuildTools"),
    ("rocm-cmake",),
    data=("share/rocm/cmake", "share/rocmcmakebuildtools"),
)
PROJECTS = (
    HIP,
    DEVICE_LIBRARIES,
    ROCM_CMAKE,
    Project(("hsa",), (), ("hsa-rocr-dev", "libhsa-runtime-dev")),
    Project(("rocm-core",), ("rocm-core",), ("rocm-core", "librocm-core-dev")),
    Project(("rocm_smi",), ("rocm_smi",), ("rocm-smi-lib", "librocm-smi-dev")),
    Project(("roctracer",), (), ("roctracer-dev", "libroctx-dev")),
    _header_only("rocprim"),
    _header_only("hipcub"),
    _header_only("rocthrust", "thrust"),
    _header_only("rocwmma"),
    _header_only("hipblas-common"),
    _header_only("hipsparselt"),
    _header_only("rccl"),
    _header_only("rocalution"),
    _library("rocblas", 5, "rocblas", "lib/rocblas"),
    _library("hipblas", 3, "rocblas"),
    _library("rocsparse", 1, "rocsparse"),
    _library("hipsparse", 4, "rocsparse"),
    _library("rocsolver", 0, "rocsolver"),
    _library("hipsolver", 1, "rocsolver"),
    _library("rocfft", 0, "rocfft", "lib/rocfft"),
    _library("hipfft", 0, "rocfft")._replace(libraries=("hipfft", "hipfftw")),
    _library("rocrand", 1, "rocrand"),
    _library("hiprand", 1, "rocrand"),
    _library("hipblaslt", 1, "hipblaslt", "lib/hipblaslt")._replace(
        includes=("hipblaslt", "hipblaslt-export.h", "hipblaslt-version.h")
    ),
    Project(
        ("miopen",),
        ("miopen",),
        ("miopen-hip-dev", "libmiopen-dev"),
        "miopen",
        ("miopen-hip", "libmiopen1"),
        ("MIOpen",),
        ("share/miopen", "share/doc/libmiopen1"),  # the second marks Debian's build
    ),
    # MIOpen compiles its OpenCL and assembly kernels with it. It needs no GPU, and we have none.
    Project((), (), (), "miopen", ("comgr", "libamd-comgr3"), ("amd_comgr",)),
)
COMPONENTS = {
    HEADERS: Component("HIP, rocPRIM, hipCUB, rocThrust and all others", 3, 37),
    "rocblas": Component("rocBLAS and hipBLAS, with rocSOLVER", 948, 1635),
    "rocsparse": Component("rocSPARSE and hipSPARSE", 348, 407),
    "rocsolver": Component("rocSOLVER and hipSOLVER, with rocBLAS", 948, 1635),
    "rocfft": Component("rocFFT and hipFFT", 4, 13),
    "rocrand": Component("rocRAND and hipRAND", 54, 502),
    "hipblaslt": Component("hipBLASLt", 257, 889),
    "miopen": Component("MIOpen, with rocBLAS and comgr", 434, 2020),
}
# The runtime, and whatever else talks to the GPU's driver: softwave's own stay in their place.
REPLACED_LIBRARIES = (
    "amdhip64",
    "hiprtc",
    "hiprtc-builtins",
    "hsa-runtime64",
    "oam",
    "rocm_smi64",
    "rocprofiler-sdk-roctx",
    "roctracer64",
    "roctx64",
)


def component_of_header(header: str) -> str | None:
    """Returns the component that supplies a header, named as in an #include."""
    top = header.partition("/")[0]
    return HEADERS if any(top in project.includes for project in PROJECTS) else None


def component_of_cmake_package(name: str) -> str | None:
    known = {package.lower() for project in PROJECTS for package in project.cmake}
    return HEADERS if name.lower() in known else None


def component_of_library(name: str) -> str | None:
    """Returns the component that supplies a library, named by its file or as -l takes it."""
    project = project_of_library(name)
    return project.component if project else None


def project_of_library(name: str) -> Project | None:
    return next((project for project in PROJECTS if link_name(name) in project.libraries), None)


def link_name(library: str) -> str:
    """Returns "rocblas" for "librocblas.so.5"."""
    return library.partition(".so")[0].removeprefix("lib")


def common_name(package: str) -> str:
    """Returns the one name under which a package is kept, whoever built it: AMD's."""
    for project in PROJECTS:
        for names in (project.header_packages, project.library_packages):
            if package in names:
                return names[0]
    return package
