"""Makes one function's note from its machine instructions, as LLVM prints them.

An instruction's memory operands say whether it is atomic or volatile, and name its pointer in the
IR, which `labels` has traced to its variables. An access whose pointer has lost its name gets no
bounds of its own, which can hide an overrun but never invent one.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from softwave.codeobject.notes import (
    ALLOCATOR,
    AccessNote,
    ArrayNotes,
    FunctionNote,
    Line,
    Part,
    Scope,
    is_memory_instruction,
)
from softwave.toolchain.ir_text import NAME, symbol_of
from softwave.toolchain.notes.dumps import MachineInstruction, instructions_in
from softwave.toolchain.notes.index_notes import index_notes
from softwave.toolchain.notes.ir_module import IrModule, Pointer, scope_named
from softwave.toolchain.notes.labels import Origins, Passed
from softwave.toolchain.notes.variables import Variables, bounds_of_frame

_UNBOUNDED = 0xFFFF_FFFF
_OPERAND = re.compile(
    r"\b(load|store) [^()]*(?:\([^()]*\) [^()]*)?\((?:s(\d+)|[^()]*)\) (?:from|into|on) "
    rf"(?:%ir\.({NAME})|(`[^`]*`|@{NAME}))?"
)
_LOOP_EXIT = re.compile(r"(?:\.lcssa\d*)+$")  # a phi that only hands a value out of a loop
_ATOMIC = re.compile(r'(?:syncscope\("([\w-]+)"\) )?\b(monotonic|acquire|release|acq_rel|seq_cst) ')
_LOCAL_VARIABLE = re.compile(r" (from|into) %ir\.[^()]*addrspace 5\)")
_RELEASES = re.compile(r'store (?:syncscope\("([\w-]+)"\) )?(?:release|acq_rel|seq_cst) ')
_RELEASING_ORDERINGS = {"5": "release", "6": "acq_rel", "7": "seq_cst"}  # llvm::AtomicOrdering
_ASSEMBLY_FENCE = re.compile(r"_wb|_inv|s_waitcnt_vscnt|s_wait_storecnt|vmcnt")
_WAITS = ("S_WAITCNT", "S_WAIT_")
_BARRIERS = ("ATOMIC_FENCE", "WAVE_BARRIER", "SCHED_BARRIER", *_WAITS)
_CALLEE = re.compile(rf", @({NAME})")
# Link-time optimisation may give the size a range, or drop it.
_GENERAL_ALLOCATOR = re.compile(rf"[^@]*@{ALLOCATOR}\(i64 noundef %{NAME}\)")
_SETS_FRAME_POINTER = re.compile(r"^ +\$sgpr33 = ", re.MULTILINE)
_STACK_POINTER, _FRAME_POINTER = 32, 33
_WIDEST_ACCESS = 16
_NO_POINTER = Pointer((), "", "")


def _assembly_statements(operands: str) -> Iterator[str]:
    """Yields each line of an INLINEASM instruction, without its label."""
    for line in operands.partition('" [')[0].removeprefix(' &"').split("\\0A"):
        statement = line.replace("\\09", " ")
        yield (statement.rpartition(":")[2] if re.match(r"\s*\w+:", line) else statement).strip()


def _may_span(size: int, is_wide: bool, is_constant: bool) -> bool:
    """Whether an access to a `__shared__` variable may have been merged with one to the next."""
    if is_constant:
        return is_wide or size % 4 != 0
    return size <= _WIDEST_ACCESS if is_wide else size < 4


def _callee(call: MachineInstruction) -> str:
    found = _CALLEE.search(call.text)
    return symbol_of(found[1]) if found else ""


class MachineFunction:
    def __init__(self, module: IrModule, variables: Variables, name: str, body: str) -> None:
        self._module, self._name = module, name
        self._instructions = instructions_in(body)
        self._is_kernel = name in module.kernels
        self._frame = bounds_of_frame(body) if self._is_kernel else None
        self._frame_register = (
            _FRAME_POINTER if _SETS_FRAME_POINTER.search(body) else _STACK_POINTER
        )
        self._pointers = module.pointers(name)
        self._variables, self._shared_sizes = variables.of(name), variables.shared_sizes

    def note(self) -> FunctionNote:
        accesses: list[AccessNote] = []
        scopes: dict[int, Scope] = {}
        in_assembly, clobbers, barriers, waits = set[int](), set[int](), set[int](), set[int]()
        for each in self._instructions:
            rank, opcode, text = len(accesses), each.opcode, each.text
            is_assembly = opcode == "INLINEASM"
            if opcode == "ATOMIC_FENCE" or (is_assembly and "[maystore]" in text):
                clobbers.add(rank)
            if opcode.startswith(_BARRIERS) or (is_assembly and "[sideeffect]" in text):
                barriers.add(rank)
            if opcode.startswith(_WAITS):
                waits.add(rank)
            elif opcode == "ATOMIC_FENCE":
                if (scope := self._release_scope(each)) is not None:
                    scopes[rank] = max(scopes.get(rank, scope), scope)
            elif is_assembly:
                for statement in _assembly_statements(text):
                    if is_memory_instruction(statement):
                        accesses.append(AccessNote(is_assembly=True))
                    elif _ASSEMBLY_FENCE.search(statement):
                        in_assembly.add(len(accesses))
            elif is_memory_instruction(opcode):
                accesses.append(self._access(each))
        fences = {rank: scope >= Scope.DEVICE for rank, scope in scopes.items()}
        return FunctionNote(
            len(accesses),
            _notable(accesses),
            fences | dict.fromkeys(sorted(in_assembly), True),
            tuple(sorted(clobbers)),
            {rank: scope for rank, scope in scopes.items() if rank not in in_assembly},
            tuple(sorted(barriers | clobbers)),
            tuple(sorted(waits)),
            self._arrays(),
            bool(_GENERAL_ALLOCATOR.match(self._module.bodies.get(self._name, ""))),
        )

    def _release_scope(self, fence: MachineInstruction) -> Scope | None:
        """Returns the widest scope that a fence may have, if it releases."""
        if not (ordering := _RELEASING_ORDERINGS.get(fence.text.split()[0].rstrip(","))):
            return None
        known = self._module.fence_scopes
        return max(known.get((ordering, fence.position)) or known[ordering, ()] or [Scope.SYSTEM])

    def _access(self, access: MachineInstruction) -> AccessNote:
        operands = access.memory_operands
        release, atomic = _RELEASES.search(operands), _ATOMIC.search(operands)
        is_volatile = "volatile " in operands
        parts, origins = self._bounds(access)
        return AccessNote(
            bool(atomic) or is_volatile,
            scope_named(release[1]) >= Scope.DEVICE if release else None,
            parts=parts,
            is_volatile=is_volatile and not atomic,
            scope=atomic and max(scope_named(name) for name, _ in _ATOMIC.findall(operands)),
            origins=origins,
            lines=self._own_lines(access),
        )

    def _own_lines(self, access: MachineInstruction) -> tuple[Line, ...]:
        """Returns the lines of an access, if it may share a clause with one that has others."""
        paths, lines = self._module.paths, access.lines
        if not access.may_lose_line or not all(line and file in paths for file, line in lines):
            return ()
        return tuple((paths[file], line) for file, line in lines)

    def _addresses(self, access: MachineInstruction) -> list[tuple[Origins, Line | None]]:
        """Returns the origins of each memory operand, and its line if the instruction has none."""
        found, is_lds = [], access.opcode.startswith("DS_")
        has_line = not is_lds or any(line for line, _ in access.position[:1])
        for verb, bits, name, constant in _OPERAND.findall(access.memory_operands):
            pointer = self._pointers.get(f"%{name}" if name else constant.strip("`"))
            pointer = pointer or self._pointers.get(f"%{_LOOP_EXIT.sub('', name)}", _NO_POINTER)
            location = pointer.read_at if verb == "load" else pointer.written_at
            sizes = [self._shared_sizes.get(str(each)) for each in pointer.origins]
            is_wide = bits not in ("8", "16", "32")
            may_span = any(size and _may_span(size, is_wide, bool(constant)) for size in sizes)
            origins = () if may_span else pointer.origins
            found.append((origins, None if has_line else self._module.line(location)))
        return found

    def _fixed_bounds(self, origins: Origins) -> tuple[int, int] | None:
        variable = self._variables.get(str(origins[0])) if len(origins) == 1 else None
        if not self._is_kernel or not variable or variable.is_per_thread:
            return None
        return variable.start, variable.start + variable.size if variable.size else _UNBOUNDED

    def _bounds(self, access: MachineInstruction) -> tuple[tuple[Part, ...], Origins]:
        """Returns the bounds that are known now, or else the origins that give them later."""
        addresses = self._addresses(access)
        is_lds = access.opcode.startswith("DS_")
        is_local = bool(_LOCAL_VARIABLE.search(access.memory_operands))
        is_whole = len(addresses) == (2 if re.match(r"DS_(READ|WRITE)2", access.opcode) else 1)
        fixed = [self._fixed_bounds(origins) for origins, _ in addresses]
        if (is_lds or is_local) and is_whole and all(fixed):
            parts = [(*x, line) for x, (_, line) in zip(fixed, addresses, strict=True) if x]
            return tuple(sorted(parts, key=lambda part: part[0])), ()
        # A load straight into LDS has two addresses that the notes could not tell apart.
        is_known = all(origins for origins, _ in addresses) and "_LDS" not in access.opcode
        every = {x for origins, _ in addresses for x in origins} if is_known else set()
        if is_local and self._frame:
            parts = [(*self._frame, None)]
        else:
            has_lines = is_whole and any(line for _, line in addresses)
            parts = [(0, _UNBOUNDED, line) for _, line in addresses] if has_lines else []
        return tuple(parts), tuple(sorted(every, key=str))

    def _arrays(self) -> ArrayNotes | None:
        families: dict[str | None, list[MachineInstruction]] = defaultdict(list)
        for each in self._instructions:
            families[each.family].append(each)
        loads = [
            AccessNote(origins=self._bounds(each)[1], lines=self._own_lines(each))
            for each in families["scalar_loads"]
        ]
        comparisons, moves = index_notes(
            self._module, self._name, families["comparisons"], families["indexed_moves"]
        )
        notes = ArrayNotes(
            self._variables,
            None if self._is_kernel else self._frame_register,
            {family: len(members) for family, members in families.items() if family},
            _notable(loads),
            comparisons,
            moves,
            tuple(map(_callee, families["calls"])),
            tuple(_callee(x) for x in self._instructions if x.opcode.startswith("SI_TCRETURN")),
            dict(_arguments(families["calls"], self._module.labels.calls.get(self._name, []))),
        )
        return notes if any(notes._replace(frame_register=None, counts={})) else None


def _notable(accesses: list[AccessNote]) -> dict[int, AccessNote]:
    return {rank: access for rank, access in enumerate(accesses) if access != AccessNote()}


def _arguments(
    calls: list[MachineInstruction], sources: list[Passed]
) -> Iterator[tuple[int, dict[int, Origins]]]:
    """Joins the calls to each callee with the IR's, by their blocks and their order in those.

    Where LLVM has merged calls or renamed their blocks, each may be any of the IR's.
    """
    ranks, passed = defaultdict(list), defaultdict(list)
    for rank, call in enumerate(calls):
        ranks[_callee(call)].append(rank)
    for source in sources:
        passed[source.callee].append(source)
    for callee, own in ranks.items():
        given = passed[callee]
        if len(own) > len(given):
            continue
        blocks = Counter(calls[rank].block for rank in own)
        if "" not in blocks and blocks == Counter(each.block for each in given):
            own.sort(key=lambda rank: calls[rank].block)
            joined = [each.arguments for each in sorted(given, key=lambda each: each.block)]
        else:
            common = {
                position: tuple(sorted({x for y in given for x in y.arguments[position]}, key=str))
                for position in given[0].arguments
                if all(position in each.arguments for each in given)
            }
            joined = [common] * len(own)
        yield from ((rank, each) for rank, each in zip(own, joined, strict=True) if each)
