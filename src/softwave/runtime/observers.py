"""The lists of observers, one for each device and one for the process, which call their hooks."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from threading import get_ident
from typing import TYPE_CHECKING

from softwave.backends.interface import SLOTS_FOR_COUNTERS
from softwave.errors import SetupError, SoftwaveError
from softwave.runtime.attachment import Attachment
from softwave.runtime.observer import (
    ApiCall,
    Around,
    Failure,
    Observer,
    Tensor,
    check_hooks,
    overrides,
    require_compatible,
    title_of,
)

if TYPE_CHECKING:
    from softwave.backends.interface import Marker, ProbeSet
    from softwave.codeobject.code_object import Kernel
    from softwave.runtime.packets import DeviceView, LaunchPacket, StreamView

Hook = Callable[..., Around | None]


def enclose(hooks: Sequence[Hook], action: Callable[[], object], *event: object) -> None:
    """Carries out an action inside hooks that may yield. The first is the outermost."""
    entered: list[Around] = []
    try:
        for hook in hooks:
            if steps := hook(*event):
                entered.append(steps)
                next(steps, None)
        action()
        while entered:
            next(entered.pop(), None)
    finally:
        while entered:
            entered.pop().close()


def _hooks(attachments: Iterable[Attachment], name: str) -> list[Hook]:
    return [each.hook(name) for each in attachments if overrides(type(each.observer), name)]


class Observers(list[Attachment]):
    """The observers of one device, in the order in which they came."""

    def __init__(self) -> None:
        super().__init__()
        self._completing: set[int] = set()  # the threads that are inside `completed`
        self._companions: dict[Attachment, tuple[int, Attachment]] = {}  # with their slots
        self._refresh()

    def add(self, observer: Observer, backend: str) -> Attachment:
        """Raises `SetupError` if it does not fit the back end, or the others."""
        kind = type(observer)
        require_compatible([*(type(each.observer) for each in self), kind], backend)
        if not kind.is_built_in:
            check_hooks(kind)
        if any(each.observer is observer for each in self):
            raise SetupError(f"{title_of(kind)} watches this device already")
        if overrides(kind, "instrument") and len(self._companions) == SLOTS_FOR_COUNTERS:
            raise SetupError(f"at most {SLOTS_FOR_COUNTERS} observers of a device can instrument")
        if not (isinstance(observer.max_records, int) and 0 <= observer.max_records <= 1 << 32):
            raise SetupError(f"{title_of(kind)} needs a max_records from 0 to 2**32")
        self.append(attachment := PROCESS.enter(observer))
        if overrides(kind, "instrument"):
            from softwave.runtime.site_probes import SiteProbes

            taken = {slot for slot, _ in self._companions.values()}
            slot = min(set(range(SLOTS_FOR_COUNTERS)) - taken)
            self.append(companion := Attachment(SiteProbes(attachment, slot)))
            self._companions[attachment] = slot, companion
        self._refresh()
        return attachment

    def discard(self, observer: Observer) -> Attachment:
        attachment = next((each for each in self if each.observer is observer), None)
        if not attachment:
            raise SetupError(f"{title_of(type(observer))} does not watch this device")
        self.remove(attachment)
        if attachment in self._companions:
            self.remove(self._companions.pop(attachment)[1])
        self._refresh()
        return attachment

    def _refresh(self) -> None:
        self._hooks: dict[str, list[Hook]] = {}
        self._probing = [each.observer for each in self if overrides(type(each.observer), "probes")]
        self.tracks_memory = bool(self.hooks("confine"))
        """Whether one wants each array in an allocation of its own, and tensors confined."""
        self.wants_arguments = bool(self.hooks("describe_arguments"))
        self.clock_hooks = _hooks(
            (each for each in self if overrides(type(each.observer), "clock_for")), "submit"
        )
        """The `submit` of whoever keeps the time, who also hears of the runtime's own packets."""

    def hooks(self, name: str) -> list[Hook]:
        known = self._hooks
        if name not in known:
            known[name] = _hooks(self, name)
        return known[name]

    def notify(self, hook: str, *arguments: object) -> None:
        for each in self.hooks(hook):
            each(*arguments)

    def find(self, name: str) -> Observer | None:
        return next((each.observer for each in self if each.observer.name == name), None)

    def note_activity(self) -> None:
        for each in self:
            each.is_finished = False

    def refused(self, call: str, reason: str, addresses: tuple[int, ...]) -> None:
        self.notify("refused", call, reason, addresses)

    def describe_arguments(self, kernel: Kernel, arguments: list[tuple[str, str]]) -> None:
        self.notify("describe_arguments", kernel, arguments)

    def confine(self, tensors: list[Tensor], run: Callable[[], object]) -> None:
        enclose(self.hooks("confine"), run, tensors)

    def probes(self, kernel: Kernel, device: DeviceView) -> dict[Observer, ProbeSet]:
        return {each: probes for each in self._probing if (probes := each.probes(kernel, device))}

    def completed(self, launch: LaunchPacket, nanoseconds: int) -> None:
        self._completing.add(thread := get_ident())
        try:
            self.notify("completed", launch, nanoseconds)
        finally:
            self._completing.discard(thread)

    def seem_busy(self, target: Marker | StreamView) -> bool:
        return any(each(target) for each in self.hooks("seems_busy"))

    def give_up_on(self, address: int) -> bool:
        return any(each(address) for each in self.hooks("gives_up_on"))

    def holds_up_a_stream(self) -> bool:
        """Whether this thread is in a hook that the device's work is waiting for."""
        return get_ident() in self._completing

    def wait(
        self, device: DeviceView, target: Marker | StreamView, wait: Callable[[], None]
    ) -> None:
        if self.holds_up_a_stream():
            raise SoftwaveError(
                "`completed` and `consume` hold up their stream, so they cannot wait for the device"
            )
        enclose(self.hooks("wait"), wait, device, target)

    def raise_error(self) -> None:
        """Raises an `ObserverError` that the program has not had yet."""
        for each in self:
            each.raise_error()


class ProcessObservers:
    """Every attached observer, once, for the events that belong to no device."""

    def __init__(self) -> None:
        self.forget_all()

    def forget_all(self) -> None:
        self._attachments: dict[int, Attachment] = {}
        self.could_not_start = False  # one that the settings asked for
        self._refresh()

    def _refresh(self) -> None:
        self._call_hooks = _hooks(self._attachments.values(), "api_call")
        self._failure_hooks = _hooks(self._attachments.values(), "failed")
        self.hears_calls = bool(self._call_hooks)

    def enter(self, observer: Observer) -> Attachment:
        """Counts one more device that the observer watches."""
        attachment = self._attachments.setdefault(id(observer), Attachment(observer))
        attachment.devices += 1
        self._refresh()
        return attachment

    def leave(self, attachment: Attachment) -> None:
        attachment.devices -= 1
        if not attachment.devices:
            self._attachments.pop(id(attachment.observer), None)
            self._refresh()
            attachment.finish()

    def api_call(self, name: str, arguments: Sequence[object], function: Callable[..., int]) -> int:
        call = ApiCall(name, arguments)

        def run() -> None:
            call.result = function(*arguments)

        enclose(self._call_hooks, run, call)
        return call.result or 0

    def failed(self, failure: Failure) -> None:
        for hook in self._failure_hooks:
            hook(failure)

    def finish(self) -> bool:
        """Tells them that the process is ending. Returns False if one of them has failed."""
        attachments = list(self._attachments.values())
        for each in attachments:
            each.finish()
        return not (self.could_not_start or any(each.error for each in attachments))


PROCESS = ProcessObservers()
os.register_at_fork(after_in_child=PROCESS.forget_all)
