"""Compiles an LLVM module, in this process or in one of its own."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from functools import cache
from typing import Any, NamedTuple

from softwave.backends.apart import run_apart
from softwave.backends.llvm.errata import may_be_miscompiled, with_fenced_selects

# A larger module takes seconds, in which this process may need LLVM for another, or may exit.
_MOST_LINES_IN_PROCESS = 5000

# An attribute for the functions that need LLVM's passes, whatever the module's `pass_level`.
SIMPLIFIED = '"softwave-simplified"'

_lock = threading.Lock()  # llvmlite's global context is not for several threads
_libc = ctypes.CDLL(None)
_libc.calloc.restype = ctypes.POINTER(ctypes.c_long)
# Nonzero once the process has begun to exit. It is C's memory, as it must outlive Python.
_exiting = _libc.calloc(1, ctypes.sizeof(ctypes.c_long))


class CompileRequest(NamedTuple):
    text: str
    triple: str
    cpu: str
    pass_level: int  # of LLVM's passes over its IR
    codegen_level: int
    features: str = ""
    as_assembly: bool = False  # and not an object file
    threads_jumps: bool = False  # even for a GPU


def compile_module(request: CompileRequest) -> bytes:
    """Returns an object file or assembly. It may be called from any thread, even during exit."""
    if request.text.count("\n") <= _MOST_LINES_IN_PROCESS:
        with _lock:
            if not _exiting[0]:
                code = _compile(request)
                # The program's exit handlers may launch a kernel after LLVM's static objects are
                # destroyed. A handler that is newer than all those objects runs before that.
                _libc["__cxa_atexit"](_libc.time, _exiting, None)
                return code
    return run_apart(_compile, request)


@atexit.register
def _leave_llvm() -> None:
    """Waits for threads inside LLVM, whose static objects are about to be destroyed."""
    with _lock:
        _exiting[0] = 1


def _renew_lock() -> None:
    global _lock
    _exiting[0] |= _lock.locked()  # the parent's thread was in the middle of a change
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    # Otherwise CodeGenPrepare starts afresh after each change, and takes minutes on a large kernel.
    llvm.set_option("softwave", "-cgpp-huge-func=0")
    llvm.set_option("softwave", "-unswitch-threshold=150")  # counted_loops.py relies on unswitching
    return llvm


def _thread_jumps(module: Any) -> None:
    """Turns flags that only steer a later branch back into jumps, which undoes structurisation.

    LLVM declines to for a GPU's target, so this runs as for the host's.
    """
    llvm = _llvm()
    host = llvm.Target.from_default_triple().create_target_machine()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_jump_threading_pass()
    passes.run(module, llvm.create_pass_builder(host, llvm.create_pipeline_tuning_options()))


def _run_passes(module: Any, machine: Any, level: int) -> None:
    llvm = _llvm()
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_unrolling = options.loop_vectorization = False
    options.slp_vectorization = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    if level > 1:
        passes = builder.getModulePassManager()
    else:  # LLVM's own first level is hardly quicker than its second
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
    passes.run(module, builder)


def _simplify_marked(module: Any, machine: Any) -> None:
    llvm = _llvm()
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    for function in module.functions:
        if any(SIMPLIFIED.encode() in each for each in function.attributes):
            builder.getFunctionPassManager().run(function, builder)


def _compile(request: CompileRequest) -> bytes:
    llvm = _llvm()
    machine = llvm.Target.from_triple(request.triple).create_target_machine(
        request.cpu, request.features, opt=request.codegen_level, reloc="pic", codemodel="small"
    )
    header = f'target datalayout = "{machine.target_data}"\ntarget triple = "{request.triple}"\n'
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(header + request.text, context) as module,
    ):
        module.verify()
        if request.threads_jumps:
            _thread_jumps(module)
        if request.pass_level:
            _run_passes(module, machine, request.pass_level)
        elif request.codegen_level and SIMPLIFIED in request.text:
            _simplify_marked(module, machine)
        if request.as_assembly:
            return str(machine.emit_assembly(module)).encode()
        code = bytes(machine.emit_object(module))
        if not (request.codegen_level and may_be_miscompiled(code)):
            return code
        with llvm.parse_assembly(with_fenced_selects(str(module)), context) as fenced:
            code = bytes(machine.emit_object(fenced))
    # LLVM folds no loads at its lowest level.
    return _compile(request._replace(codegen_level=0)) if may_be_miscompiled(code) else code
