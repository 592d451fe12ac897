"""Runs a recorded dispatch again from its snapshots, to learn which lines wrote an element.

This is a program: it reads a `Question` on stdin, and writes a list of `Write` to stdout. A kernel
that depends on more than was recorded may fault or wait for ever, which is the caller's to expect.
"""

from __future__ import annotations

import os
import sys
from bisect import bisect_right
from pathlib import Path

import msgspec
import numpy as np

from softwave.codeobject.code_object import CodeObject
from softwave.codeobject.source_texts import quoted_line
from softwave.observers.compare import store
from softwave.observers.compare.events import Dispatched, Question, Write
from softwave.observers.compare.watchpoint import Watchpoint
from softwave.runtime.device import Device, observing
from softwave.runtime.module import Module
from softwave.runtime.platform import platform_for
from softwave.runtime.stream import null_stream
from softwave.settings import Settings

_PAGE = 4096


class _Relocation:
    """New places for the buffers and the image, and for the pointers to them."""

    def __init__(self, event: Dispatched, module: Module) -> None:
        image = event.image, event.image + module.image.size, module.image.address - event.image
        self._moves = [image]  # start, end and shift
        for each in event.buffers:
            if not image[0] <= each.address < image[1]:
                page = module.device.memory.allocate(each.size + _PAGE, alignment=_PAGE).address
                shift = page + each.address % _PAGE - each.address
                self._moves.append((each.address, each.address + each.size, shift))
        self._moves.sort()
        self._starts, self._ends, self._shifts = np.array(self._moves, np.int64).T

    def address(self, old: int) -> int:
        return old + self._moves[bisect_right(self._moves, old, key=lambda move: move[0]) - 1][2]

    def data(self, old: bytes) -> bytes:
        words = np.frombuffer(old, np.int64, len(old) // 8).copy()
        owners = self._starts.searchsorted(words, "right") - 1
        points = (owners >= 0) & (words <= self._ends[owners])
        words[points] += self._shifts[owners[points]]
        return words.tobytes() + old[words.nbytes :]


def _restore(device: Device, folder: Path, event: Dispatched, moved: _Relocation) -> None:
    for buffer in event.buffers:
        for start in range(0, buffer.size, store.PIECE_BYTES):
            piece = store.read(
                folder, buffer.before, start, min(start + store.PIECE_BYTES, buffer.size)
            )
            device.memory.write(moved.address(buffer.address) + start, moved.data(piece))


def writes(question: Question) -> list[Write]:
    event, folder = question.dispatch, Path(os.fsdecode(question.folder))
    device = platform_for(Settings(gpu=event.gpu, threads=1), lambda settings: ()).devices[0]
    device.output = lambda text, to_stderr: None
    device.stack_bytes = event.stack_bytes
    code = CodeObject(store.code_path(folder, event.code).read_bytes())
    module = Module(device, code, constructs=False)
    moved, function = _Relocation(event, module), module.function(event.kernel)
    _restore(device, folder, event, moved)
    arguments = function.pack([moved.data(bytes.fromhex(a.hex_value)) for a in event.arguments])
    launch = function.launch_workitems(event.grid, event.block, arguments, event.dynamic_lds)
    launch = launch._replace(dispatch=launch.dispatch._replace(cooperative=event.is_cooperative))
    with observing([device], Watchpoint(moved.address(question.address), question.size)) as watch:
        null_stream(device).submit(launch)
        device.synchronize()
    return [
        Write(os.fsencode(file), line, quoted_line(code.data, file, line) or "", value)
        for pc, value in watch.changes()
        for file, line in code.users_lines(pc)[:1]
    ]


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=Question)
    sys.stdout.buffer.write(msgspec.json.encode(writes(asked)))
