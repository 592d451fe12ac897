"""Branches, calls, barriers, hardware registers, and the instructions that change no result."""

from collections.abc import Callable, Iterator

from softwave import KernelFault, KernelTrap
from tests.instructions.cases.plan import Plan
from tests.instructions.harness import sources
from tests.instructions.harness.case import Case, Launch, Wave
from tests.instructions.reference.bits import ones
from tests.instructions.reference.expected import Loose
from tests.instructions.reference.formats import Mode

_LAUNCH = Launch(waves=16)
_WITHOUT_EFFECT = """
    s_nop 3
    s_sleep 1
    s_wakeup
    s_setprio 2
    s_sethalt 0
    s_setkill 0
    s_set_inst_prefetch_distance 1
    s_clause 1
    s_delay_alu instid0(VALU_DEP_1)
    s_waitcnt vmcnt(0)
    s_waitcnt_depctr 0xfffe
    s_waitcnt_vscnt null, 0
    s_waitcnt_vmcnt null, 0
    s_waitcnt_expcnt null, 0
    s_waitcnt_lgkmcnt null, 0
    s_wait_idle
    s_wait_event 0
    s_version 6
    s_incperflevel 1
    s_decperflevel 1
    s_ttracedata
    s_ttracedata_imm 1
    s_icache_inv
    s_dcache_inv
    s_gl1_inv
    s_atc_probe 7, s[6:7], 0
    s_atc_probe_buffer 7, s[12:15], 0
    buffer_gl0_inv
    buffer_gl1_inv
    v_nop
    v_pipeflush
    ds_nop
    v_clrexcp
    s_sleep_var s10
    s_wait_loadcnt 0
    s_wait_storecnt 0
    s_wait_samplecnt 0
    s_wait_bvhcnt 0
    s_wait_expcnt 0
    s_wait_dscnt 0
    s_wait_kmcnt 0
    s_wait_loadcnt_dscnt 0
    s_wait_storecnt_dscnt 0
    s_prefetch_inst s[6:7], 0, null, 1
    s_prefetch_inst_pc_rel 0, null, 1
    s_prefetch_data s[6:7], 0, null, 1
    s_prefetch_data_pc_rel 0, null, 1
    s_buffer_prefetch_data s[12:15], 0, null, 1
    s_dcache_wb
    s_dcache_wb_vol
    s_dcache_inv_vol
    s_dcache_discard s[6:7], 0
    s_dcache_discard_x2 s[6:7], 0
    global_inv scope:SCOPE_DEV
    global_wb scope:SCOPE_SYS
    global_wbinv
    buffer_inv sc1
    buffer_wbl2
"""


def _state(plan: Plan) -> dict[str, sources.Source]:
    target = plan.target
    return {
        "v8": sources.noise(),
        "s10": sources.noise(),
        "scc": sources.among((0, 1)),
        # In wave32, vcc_hi must not count.
        "vcc": sources.among((0, 0, 1, 1 << 31, 1 << 32)),
        target.exec: sources.among((0, 0, 1, 1 << target.wave_size - 1, ones(target.wave_size))),
    }


def _scalar(plan: Plan, lines: list[str], compute: Callable, *covers: str, **more) -> Case:
    """A case whose result is s10."""
    inputs = _state(plan) | more
    return Case(lines, inputs, ["s10"], lambda wave: {"s10": compute(wave)}, covers, _LAUNCH)


def without_effect(plan: Plan) -> Iterator[Case]:
    for line in map(str.strip, _WITHOUT_EFFECT.strip().splitlines()):
        for name in plan.present(line.split()[0]):
            yield Case([line], _state(plan), list(_state(plan)), lambda _: {}, [name], _LAUNCH)


def _conditions() -> dict[str, Callable[[Wave], bool]]:
    return {
        "s_branch": lambda wave: True,
        "s_cbranch_scc0": lambda wave: not wave["scc"],
        "s_cbranch_scc1": lambda wave: wave["scc"],
        "s_cbranch_vccz": lambda wave: not wave["vcc"] & ones(wave.size),
        "s_cbranch_vccnz": lambda wave: wave["vcc"] & ones(wave.size),
        "s_cbranch_execz": lambda wave: not wave.exec,
        "s_cbranch_execnz": lambda wave: wave.exec,
        # No debugger is attached.
        **{
            f"s_cbranch_cdbg{who}": lambda wave: False
            for who in ("sys", "user", "sys_or_user", "sys_and_user")
        },
    }


def _address_of(label: str, pair: int, here: str) -> list[str]:
    return [
        f"s_getpc_b64 s[{pair}:{pair + 1}]",
        f"{here}:",
        f"s_add_u32 s{pair}, s{pair}, {label}-{here}b",
        f"s_addc_u32 s{pair + 1}, s{pair + 1}, 0",
    ]


def branches(plan: Plan) -> Iterator[Case]:
    for name, is_taken in _conditions().items():
        if plan.present(name):
            lines = [f"{name} 1f", "s_mov_b32 s10, 7", "1:"]
            yield _scalar(plan, lines, lambda w, f=is_taken: w["s10"] if f(w) else 7, name)
    loop = ["1:", "s_mul_i32 s10, s10, 3", "s_sub_u32 s12, s12, 1", "s_cbranch_scc0 1b"]
    yield _scalar(
        plan, loop, lambda w: w["s10"] * 3 ** (w["s12"] + 1) & ones(32), s12=sources.among(range(9))
    )
    distance = ["s_getpc_b64 s[12:13]", "s_mov_b32 s10, 0x12345", "s_getpc_b64 s[14:15]"]
    yield _scalar(plan, [*distance, "s_sub_u32 s10, s14, s12"], lambda _: 12, "s_getpc_b64")
    jump = [*_address_of("2f", 12, "1"), "s_setpc_b64 s[12:13]", "s_mov_b32 s10, 7", "2:"]
    yield _scalar(plan, jump, lambda wave: wave["s10"], "s_setpc_b64")
    function = ["s_branch 3f", "2:", "s_mul_i32 s10, s10, 5", "s_setpc_b64 s[30:31]", "3:"]
    for name, setup, target in (
        ("s_call_b64", [], "2f"),
        ("s_swappc_b64", _address_of("2f", 12, "1"), "s[12:13]"),
    ):
        call = f"{name} s[30:31], {target}"
        lines = [*setup, call, "s_add_u32 s10, s10, 1", call, *function]
        yield _scalar(plan, lines, lambda wave: (wave["s10"] * 5 + 1) * 5 & ones(32), name)


def _long_jump(label: str) -> list[str]:
    """As hand-written assembly has it: the distance is in a register, and may have either sign."""
    return [
        *("s_getpc_b64 s[14:15]", "5:", f"s_add_i32 s16, {label}-5b-4, 4"),
        *("s_cmp_ge_i32 s16, 0", "s_cbranch_scc1 6f", "s_abs_i32 s16, s16"),
        *("s_sub_u32 s14, s14, s16", "s_subb_u32 s15, s15, 0", "s_setpc_b64 s[14:15]"),
        *("6:", "s_add_u32 s14, s14, s16", "s_addc_u32 s15, s15, 0", "s_setpc_b64 s[14:15]"),
    ]


def computed_jumps(plan: Plan) -> Iterator[Case]:
    """Jumps and calls to labels that no symbol marks as functions, as in Tensile's kernels."""
    lines = [*_long_jump("2f"), "1:", "s_mul_i32 s10, s10, 3", "s_branch 3f"]
    lines += ["2:", "s_add_u32 s10, s10, 1", *_long_jump("1b"), "3:"]
    yield _scalar(plan, lines, lambda wave: (wave["s10"] + 1) * 3 & ones(32), "s_setpc_b64")

    choice = [*_address_of("2f", 14, "1"), "s_cmp_eq_u32 s12, 0", "s_cbranch_scc1 5f"]
    choice += [*_address_of("3f", 14, "1"), "5:"]
    calls = ["s_swappc_b64 s[16:17], s[14:15]"] * 2
    routines = ["2:", "s_mul_i32 s10, s10, 5", "s_setpc_b64 s[16:17]"]
    routines += ["3:", "s_add_u32 s10, s10, 7", "s_setpc_b64 s[16:17]"]
    yield _scalar(
        plan,
        [*choice, *calls, "s_branch 4f", *routines, "4:"],
        lambda wave: (wave["s10"] + 14 if wave["s12"] else wave["s10"] * 25) & ones(32),
        "s_swappc_b64",
        s12=sources.among(range(2)),
    )


def _barrier(plan: Plan) -> Case:
    barrier, size, count = plan.target.dialect.barrier, plan.target.wave_size, 4
    lines = [
        "v_lshlrev_b32 v1, 2, v0",
        "ds_store_b32 v1, v0",
        plan.target.dialect.wait,
        *barrier,
        f"v_xor_b32 v1, {4 * (count * size - 1)}, v1",
        "ds_load_b32 v8, v1",
    ]

    def expect(wave: Wave) -> dict:
        return {"v8": [(count - wave.index % count) * size - 1 - lane for lane in range(size)]}

    inputs = {"lds[0:0]": sources.noise()}
    # The outer barriers keep the exchange apart from other uses of LDS.
    return Case(
        [*barrier, *lines, plan.target.dialect.wait, *barrier],
        inputs,
        ["v8"],
        expect,
        [line.split()[0] for line in barrier],
        Launch(Mode(), 8, count),
    )


def _first_to_arrive(plan: Plan) -> Case:
    """One wave of the four is told so, and counts itself."""
    wait, barrier = plan.target.dialect.wait, plan.target.dialect.barrier
    lines = [*barrier, "s_barrier_signal_isfirst -1", wait, "s_cselect_b32 s10, 1, 0", barrier[-1]]
    lines += ["v_mov_b32 v1, 0", "v_mov_b32 v2, s10", "ds_add_u32 v1, v2", wait, *barrier]
    lines.append("ds_load_b32 v8, v1")
    inputs, covers = {"lds[0:0]": sources.fixed(0)}, ["s_barrier_signal_isfirst"]
    return Case(
        lines, inputs, ["v8"], lambda w: {"v8": [w.size] * w.size}, covers, Launch(Mode(), 8, 4)
    )


def _grid_barrier(plan: Plan) -> Case:
    """Every group counts itself, twice, and must see all the others after each barrier."""
    groups, wait, space = 6, plan.target.dialect.wait, "memory[0:0]"
    meet = [wait, "ds_gws_barrier v4 offset:0 gds", wait]
    count = ["global_atomic_add_u32 v1, v2, s[12:13]", *meet]
    read = f"global_load_b32 v{{}}, v1, s[12:13] {plan.target.dialect.cache_policies[0]}"
    lines = ["s_sub_u32 s12, s4, s38", "s_subb_u32 s13, s5, 0", "s_mov_b32 m0, 0"]
    lines += ["v_lshlrev_b32 v1, 2, v0", "v_mov_b32 v2, 1", f"v_mov_b32 v4, {groups - 1}"]
    lines += ["s_cmp_lg_u32 s38, 0", "s_cbranch_scc1 1f", "ds_gws_init v4 offset:0 gds", "1:"]
    lines += [*count, read.format(8), *meet, *count, read.format(9)]

    def expect(wave: Wave) -> dict:
        return {"v8": [groups] * wave.size, "v9": [2 * groups] * wave.size}

    covers, launch = ["ds_gws_init", "ds_gws_barrier"], Launch(waves=groups, cooperative=True)
    return Case(lines, {space: sources.fixed(0)}, ["v8", "v9"], expect, covers, launch)


def endings(plan: Plan) -> Iterator[Case]:
    yield _barrier(plan)
    if plan.present("ds_gws_barrier"):
        yield _grid_barrier(plan)
    if plan.present("s_barrier_signal_isfirst"):
        yield _first_to_arrive(plan)
    store, space = "global_store_b32 v1, {}, s[4:5]", "memory[0:0]"
    for names, ending in (
        (["s_endpgm"], ["s_endpgm"]),
        (["s_endpgm_saved"], ["s_endpgm_saved"]),
        (["s_sendmsg"], ["s_sendmsg sendmsg(MSG_INTERRUPT)", "s_endpgm"]),
    ):
        if plan.present(*names):
            lines = ["v_lshlrev_b32 v1, 2, v0", store.format("v0"), *ending, store.format("v1")]
            inputs = {space: sources.noise()}
            yield Case(
                lines, inputs, [space], lambda w: {space: list(range(w.size))}, names, alone=True
            )
    for line, error in (
        ("s_trap 2", KernelTrap),
        ("v_illegal", KernelFault),
        ("s_code_end", KernelFault),
    ):
        for name in plan.present(line.split()[0]):
            yield Case([line], {}, [], lambda _: {}, [name], raises=error)


def _mode_register(plan: Plan) -> Iterator[Case]:
    """It is hardware register 1."""
    usual = plan.target.fit(Mode()).register
    for mode in (Mode(), Mode(1, 2, 0, 3, 0, 1, 1)):
        for first, count in ((0, 32), (2, 4), (9, 1)):
            line = f"s_getreg_b32 s10, hwreg(1, {first}, {count})"
            bits = plan.target.fit(mode).register >> first & ones(count)
            yield Case(
                [line], {}, ["s10"], lambda _, x=bits: {"s10": x}, ["s_getreg_b32"], Launch(mode, 2)
            )
    lines = [
        "s_setreg_b32 hwreg(1, 1, 5), s12",
        "s_getreg_b32 s10, hwreg(1)",
        f"s_setreg_imm32_b32 hwreg(1), {usual}",
    ]
    yield _scalar(
        plan,
        lines,
        lambda w: usual & ~62 | w["s12"] << 1 & 62,
        s12=sources.noise(1, "mode"),
    )


def _clocks(plan: Plan) -> Iterator[Case]:
    """Each is read until it changes, and must have gone forward."""
    for name, read, width in (
        ("s_getreg_b32", "s_getreg_b32 s{0}, hwreg(29)", plan.target.dialect.cycle_counter_bits),
        ("s_memtime", "s_memtime s[{0}:{1}]", 32),
        ("s_memrealtime", "s_memrealtime s[{0}:{1}]", 32),
        ("s_sendmsg_rtn_b32", "s_sendmsg_rtn_b32 s{0}, sendmsg(MSG_RTN_GET_REALTIME)", 32),
        ("s_sendmsg_rtn_b64", "s_sendmsg_rtn_b64 s[{0}:{1}], sendmsg(MSG_RTN_GET_REALTIME)", 32),
    ):
        if width and plan.present(name):
            lines = [read.format(12, 13), "1:", read.format(14, 15), plan.target.dialect.wait]
            lines += ["s_cmp_eq_u32 s14, s12", "s_cbranch_scc1 1b"]
            # The cycle counter wraps too fast for more than its width to be checked.
            lines.append("s_sub_u32 s10, s14, s12" if width == 32 else "s_or_b32 s10, s14, s12")
            plausible = Loose(
                lambda x, width=width: 0 < x < min(1 << width, 1 << 31), "a step forward"
            )
            yield _scalar(plan, lines, lambda _, plausible=plausible: plausible, name)


def _special_sources(plan: Plan) -> Iterator[Case]:
    yield _scalar(plan, ["s_mov_b32 s10, src_scc"], lambda wave: wave["scc"])
    if 32 in plan.target.gpu.generation.wave_sizes:  # CDNA has no null register
        yield _scalar(plan, ["s_mov_b32 null, 5", "s_mov_b32 s10, null"], lambda _: 0)
    yield _scalar(plan, ["s_mov_b32 s10, vcc_hi"], lambda wave: wave["vcc"] >> 32)
    for space in ("shared", "private"):
        lines = [f"s_mov_b64 s[12:13], src_{space}_base", f"s_mov_b64 s[14:15], src_{space}_limit"]
        # An aperture is the 4 GiB under one upper half, which is all that LLVM compares.
        lines += ["s_sub_u32 s10, s15, s13", "s_or_b32 s10, s10, s12"]
        yield _scalar(plan, lines, lambda _: 0)
    engines = plan.target.gpu.shader_engines
    engine = Loose(lambda x: x < engines, "a shader engine")
    line = f"s_getreg_b32 s10, hwreg({plan.target.dialect.shader_engine_field})"
    yield _scalar(plan, [line], lambda _: engine)


def registers(plan: Plan) -> Iterator[Case]:
    for cases in (_mode_register, _clocks, _special_sources):
        yield from cases(plan)
