"""Writes many cases as one kernel.

Its one argument is a buffer with a record for each workgroup: inputs, memory, and outputs.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tests.instructions.harness.case import Case, Place, place
from tests.instructions.harness.sources import Source
from tests.instructions.harness.target import Target

# The harness's own registers; s8 is a temporary too.
_RECORD, _THREAD_BYTES, _ADDRESS, _SCALAR_RESULTS, _TEMPORARY = "s[6:7]", "v64", "v65", "v66", "v67"
_POOLS = {"v": range(68, 132), "s": range(40, 100)}
LDS_BYTES = 4096
_SCRATCH_BYTES = 256
_AGPRS = 64
_PAGE_BYTES = 2048  # every GPU has room for such an offset
_MOST_SCALAR_OUTPUTS = 16
_MOVES = {"v": "v_mov_b32", "s": "s_mov_b32", "a": "v_accvgpr_write_b32"}

_TEMPLATE = """\
.text
.globl cases
.p2align 8
.type cases,@function
cases:
{body}
.Lend:
.size cases, .Lend - cases
.rodata
.p2align 6
.amdhsa_kernel cases
{directives}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: cases
    .symbol: cases.kd
    .args: [{{.size: 8, .offset: 0, .value_kind: global_buffer, .address_space: global}}]
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: {lds}
    .private_segment_fixed_size: {scratch}
    .wavefront_size: {wave_size}
    .sgpr_count: {sgprs}
    .vgpr_count: {vgprs}
    .max_flat_workgroup_size: {threads}
.end_amdgpu_metadata
"""


class Field(NamedTuple):
    """Where in a record a place's values lie, counted in dwords."""

    starts: tuple[int, ...]  # of each dword of the first lane
    stride: int  # between lanes, or 0 for a scalar


class Kernel:
    def __init__(self, target: Target, cases: Sequence[Case]) -> None:
        self.target, self.cases, self.launch = target, cases, cases[0].launch
        self.threads = target.wave_size * self.launch.waves_per_group
        self.record_dwords = 0
        self.inputs: list[tuple[Source, Field]] = []
        self.outputs: list[dict[str, Field]] = []  # for each case
        self._lines: list[str] = []
        self._loaded: dict[tuple[Source, str, int], list[str]] = {}
        self._used = {"v": 0, "s": 0}
        self._filled: dict[str, tuple[str, Source]] = {}  # what LDS and scratch hold
        self._page: int | None = None  # what `_ADDRESS` is for
        self._scalar_results: list[int] = []  # the places left in `_SCALAR_RESULTS`
        for case in cases:
            self._add(case)
        self._store_scalar_results()
        self._reserve(0, self.threads)  # keeps every record aligned

    @property
    def text(self) -> str:
        spaces = {place(name).file for case in self.cases for name in case.inputs}
        lds, scratch = LDS_BYTES * ("lds" in spaces), _SCRATCH_BYTES * ("scratch" in spaces)
        size, dialect = self.target.wave_size, self.target.dialect
        vgprs, has_agprs = _POOLS["v"].stop, "a" in spaces
        mode = self.target.fit(self.launch.mode)._asdict()
        facts = {"scratch": scratch > 0, "wave32": size == 32, "vgprs": vgprs}
        directives = [
            f"group_segment_fixed_size {lds}",
            f"private_segment_fixed_size {scratch}",
            "kernarg_size 8",
            "user_sgpr_kernarg_segment_ptr 1",
            f"next_free_vgpr {vgprs + _AGPRS * has_agprs}",
            f"next_free_sgpr {_POOLS['s'].stop}",
            *(f"{name} {value:d}" for name, value in mode.items() if value is not None),
            *(each.format(**facts) for each in dialect.directives),
        ]
        start = [
            *dialect.start,
            f"s_load_b64 {_RECORD}, {dialect.arguments}, 0",
            f"s_mul_i32 s8, {dialect.group_id}, {4 * self.record_dwords}",
            *["s_mov_b32 s38, s8"] * self.launch.cooperative,
            f"v_lshlrev_b32 {_THREAD_BYTES}, 2, v0",
            f"v_mov_b32 {_SCALAR_RESULTS}, 0",
            dialect.wait,
            "s_add_u32 s6, s6, s8",
            "s_addc_u32 s7, s7, 0",
        ]
        return _TEMPLATE.format(
            body="\n".join(map(self.target.respell, [*start, *self._lines, "s_endpgm"])),
            directives="\n".join(f".amdhsa_{directive}" for directive in directives),
            lds=lds,
            scratch=scratch,
            wave_size=size,
            sgprs=_POOLS["s"].stop,
            vgprs=vgprs + _AGPRS * has_agprs,
            threads=self.threads,
        )

    def _add(self, case: Case) -> None:
        fields: dict[str, Field] = {}
        # EXEC comes last since it masks the other moves, and SCC after the additions.
        for name in sorted(case.inputs, key=lambda name: (name.startswith("exec"), name == "scc")):
            if place(name).file == "memory":
                fields[name] = self._point_at_memory(place(name), case.inputs[name])
            else:
                self._set(name, case.inputs[name])
        self._lines += [*case.lines, self.target.dialect.wait]
        for name in case.outputs:
            if not place(name).per_lane:
                fields[name] = Field(tuple(map(self._keep_scalar, place(name).dwords)), 0)
        if any(name.startswith("exec") for name in (*case.inputs, *case.outputs)):
            self._lines.append(f"s_mov_b{self.target.wave_size} {self.target.exec}, -1")
        for name in case.outputs:
            if name not in fields:
                fields[name] = self._keep_lanes(place(name))
        if len(self._scalar_results) <= _MOST_SCALAR_OUTPUTS:
            self._store_scalar_results()
        self.outputs.append({name: fields[name] for name in case.outputs})

    def _reserve(self, dwords: int, alignment: int = 1) -> int:
        start = -(-self.record_dwords // alignment) * alignment
        self.record_dwords = start + dwords
        return start

    def _access(self, start: int) -> tuple[str, str]:
        """The operands that reach each thread's dword from `start` on."""
        page, offset = divmod(4 * start, _PAGE_BYTES)
        if page != self._page:
            self._lines.append(f"v_add_nc_u32 {_ADDRESS}, {4 * start - offset}, {_THREAD_BYTES}")
            self._page = page
        return _ADDRESS, f"{_RECORD} offset:{offset}"

    def _load(self, source: Source, file: str, dwords: int) -> list[str]:
        """The registers of the pool that hold a source."""
        if (source, file, dwords) in self._loaded:
            return self._loaded[source, file, dwords]
        if self._used[file] + dwords > len(_POOLS[file]):
            self._loaded = {key: held for key, held in self._loaded.items() if key[1] != file}
            self._used[file] = 0
        registers = [f"{file}{n}" for n in _POOLS[file][self._used[file] :][:dwords]]
        self._used[file] += dwords
        lanes = self.threads if file == "v" else 1
        starts = tuple(self._reserve(lanes, lanes) for _ in registers)
        for register, start in zip(registers, starts, strict=True):
            if file == "v":
                load, operands = "global_load_b32", ", ".join(self._access(start))
            else:
                load, operands = "s_load_b32", f"{_RECORD}, {4 * start}"
            self._lines.append(f"{load} {register}, {operands}")
        self._lines.append(self.target.dialect.wait)
        self.inputs.append((source, Field(starts, int(file == "v"))))
        self._loaded[source, file, dwords] = registers
        return registers

    def _set(self, name: str, source: Source) -> None:
        file, dwords = place(name)
        if self._filled.get(file) == (name, source):
            return
        held = self._load(source, "s" if file == "s" else "v", len(dwords))
        if name == "scc":
            self._lines.append(f"s_cmp_lg_u32 {held[0]}, 0")
        elif file in _MOVES:
            self._lines += [f"{_MOVES[file]} {a}, {b}" for a, b in zip(dwords, held, strict=True)]
        else:
            self._filled[file] = name, source
            for index, register in enumerate(held):
                self._move_local("store", register, place(name), index)

    def _move_local(self, direction: str, register: str, where: Place, index: int) -> None:
        if where.file == "lds":
            self._lines.append(f"v_mul_u32_u24 v63, {4 * len(where.dwords)}, v0")
            name, operands = f"ds_{direction}_b32", ["v63"]
        else:
            self._lines.append("s_mov_b32 s8, 0")
            name, operands = f"scratch_{direction}_b32", ["off", "s8"]
        operands.insert(int(direction == "store"), register)
        self._lines.append(f"{name} {', '.join(operands)} offset:{4 * index}")

    def _point_at_memory(self, where: Place, source: Source) -> Field:
        count = len(where.dwords)
        start = self._reserve(count * self.threads, self.threads)
        field = Field(tuple(range(start, start + count)), count)
        self.inputs.append((source, field))
        self._lines += [f"s_add_u32 s4, s6, {4 * start}", "s_addc_u32 s5, s7, 0"]
        return field

    def _store(self, register: str, start: int) -> None:
        address, base = self._access(start)
        self._lines.append(f"global_store_b32 {address}, {register}, {base}")

    def _keep_lanes(self, where: Place) -> Field:
        starts = tuple(self._reserve(self.threads, self.threads) for _ in where.dwords)
        for index, register in enumerate(where.dwords):
            if where.file == "a":
                self._lines.append(f"v_accvgpr_read_b32 {_TEMPORARY}, {register}")
                register = _TEMPORARY
            elif where.file != "v":
                register = _TEMPORARY
                self._filled.pop(where.file, None)
                self._move_local("load", register, where, index)
                self._lines.append(self.target.dialect.wait)
            self._store(register, starts[index])
        return Field(starts, 1)

    def _keep_scalar(self, register: str) -> int:
        """Scalars are gathered in the lanes of one register, since stores are dear to translate."""
        size = self.target.wave_size
        if not self._scalar_results:
            start = self._reserve(self.threads, self.threads)
            self._scalar_results = list(range(start, start + size))
        at = self._scalar_results.pop(0)
        if register == "scc":
            self._lines.append("s_cselect_b32 s8, 1, 0")
            register = "s8"
        self._lines.append(f"v_writelane_b32 {_SCALAR_RESULTS}, {register}, {at % size}")
        assert self._scalar_results, "a case has too many scalar outputs"
        return at

    def _store_scalar_results(self) -> None:
        if self._scalar_results:
            self._store(_SCALAR_RESULTS, self._scalar_results[-1] + 1 - self.target.wave_size)
            self._scalar_results = []
