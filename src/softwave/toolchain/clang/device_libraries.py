"""AMD's maths and kernel libraries, and the constants that configure them for one compilation."""

from pathlib import Path

from softwave.cache import cache_key, cached_file
from softwave.toolchain.clang.options import Options
from softwave.toolchain.sdk.overlay import overlay
from softwave.toolchain.target_names import default_wave_size, isa_version
from softwave.toolchain.tools import DEVICE_TRIPLE, run_tool, zig


def wave_size_for(options: Options, target: str) -> int:
    return 64 if options.enabled("-mwavefrontsize64") else default_wave_size(target)


def device_library_flags(options: Options, target: str) -> list[str]:
    if not options.device_libraries:
        return []
    folder = overlay().bitcode
    constants, ockl = _control_constants(options, target), folder / "ockl.bc"
    levels = [flag for flag in options.compile_flags if flag.startswith("-O")]
    if not levels or levels[-1] == "-O0":
        ockl = _specialised(ockl, constants)
    libraries = [folder / "ocml.bc", ockl, _bitcode(constants)]
    return [
        flag
        for library in libraries
        for flag in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(library))
    ]


def _control_constants(options: Options, target: str) -> str:
    fast = options.enabled("-ffast-math")
    exact_sqrt = options.enabled("-fhip-fp32-correctly-rounded-divide-sqrt", default=True)
    lanes = wave_size_for(options, target)
    version = options.value_of("-mcode-object-version") or "6"
    constants = {
        "finite_only_opt": ("i8", options.enabled("-ffinite-math-only", fast)),
        "unsafe_math_opt": ("i8", options.enabled("-funsafe-math-optimizations", fast)),
        "daz_opt": ("i8", options.enabled("-fgpu-flush-denormals-to-zero")),
        "correctly_rounded_sqrt32": ("i8", exact_sqrt),
        "wavefrontsize64": ("i8", lanes == 64),
        "wavefrontsize_log2": ("i32", lanes.bit_length() - 1),
        "ISA_version": ("i32", isa_version(target)),
        "ABI_version": ("i32", int(version) * 100 if version.isdecimal() else 0),
    }
    return "".join(
        f"@__oclc_{name} = linkonce_odr hidden addrspace(4) constant {kind} {value:d}\n"
        for name, (kind, value) in constants.items()
    )


def _bitcode(text: str) -> Path:
    def build(path: Path) -> None:
        clang = [zig(), "clang", f"--target={DEVICE_TRIPLE}", "-nogpulib", "-c", "-emit-llvm"]
        # Optimising would drop the constants, which nothing in this module uses.
        keep = ["-Xclang", "-disable-llvm-passes"]
        run_tool([*clang, *keep, "-x", "ir", "-", "-o", path], text.encode())

    return cached_file("bitcode", cache_key(text), build)


def _specialised(library: Path, constants: str) -> Path:
    """Removes a library's branches for other GPUs, which -O0 would keep and then fail to encode."""
    code = library.read_bytes()

    def build(path: Path) -> None:
        import llvmlite.binding as llvm

        llvm.initialize_all_targets()
        machine = llvm.Target.from_triple(DEVICE_TRIPLE).create_target_machine()
        with llvm.create_context() as context, llvm.parse_bitcode(code, context) as module:
            header = f'target datalayout = "{module.data_layout}"\n'
            module.link_in(llvm.parse_assembly(header + constants, context))
            passes = llvm.create_new_module_pass_manager()
            passes.add_sccp_pass()
            passes.add_simplify_cfg_pass()
            passes.run(
                module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
            )
            path.write_bytes(module.as_bitcode())

    return cached_file("bitcode", cache_key(code, constants), build)
