"""Streams and events, with the methods that `torch.cuda`'s have."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from softwave.integrations.torch.gpu import gpu
from softwave.integrations.torch.memory import shown_device
from softwave.runtime import stream as runtime
from softwave.runtime.clock import inside_softwave

_POOL_SIZE = 32  # PyTorch hands out so many streams in turn, and never destroys one
_pool: list[runtime.Stream] = []


@inside_softwave
class Stream:
    device_index = 0

    def __init__(self, device: object = None, priority: int = 0, **options: Any) -> None:
        self.priority = priority
        self._outer: list[runtime.Stream | None] = []
        self.inner: runtime.Stream = options.get("inner") or _next_stream()

    @property
    def device(self) -> Any:
        return shown_device()

    @property
    def stream_id(self) -> int:
        return self.inner.number

    @property
    def cuda_stream(self) -> int:
        """The hipStream_t of this stream, for calls to HIP."""
        return gpu.context.platform.export(self.inner)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.inner is self.inner

    def __hash__(self) -> int:
        return hash(self.inner)

    def __repr__(self) -> str:
        return f"<torch.softwave.Stream {self.stream_id}>"

    def __enter__(self) -> Stream:
        self._outer.append(gpu.current.stream)
        set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        gpu.current.stream = self._outer.pop()

    def query(self) -> bool:
        return self.inner.idle()

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        gpu.wait(self.inner.synchronize)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())


def _next_stream() -> runtime.Stream:
    if len(_pool) == _POOL_SIZE:
        _pool.append(_pool.pop(0))
    else:
        _pool.append(runtime.Stream(gpu.context.device, blocking=False, survives_reset=True))
    return _pool[-1]


@inside_softwave
class Event:
    def __init__(self, enable_timing: bool = False, *_: bool, **__: object) -> None:
        self.inner = runtime.Event(gpu.context.device, timing=enable_timing)

    def record(self, stream: Stream | None = None) -> None:
        (stream.inner if stream else gpu.stream).record(self.inner)

    def wait(self, stream: Stream | None = None) -> None:
        (stream.inner if stream else gpu.stream).wait(self.inner)

    def query(self) -> bool:
        return self.inner.reached()

    def synchronize(self) -> None:
        gpu.wait(self.inner.synchronize)

    def elapsed_time(self, end_event: Event) -> float:
        """Waits for both events, and returns the milliseconds between them."""
        for event in (self, end_event):
            if not event.inner.timing:
                raise ValueError("Both events must be created with argument 'enable_timing=True'")
            if event.inner.marker is None:
                raise ValueError("Both events must be recorded before calculating elapsed time")
            event.synchronize()
        return end_event.inner.nanoseconds_since(self.inner) / 1e6


def current_stream(device: object = None) -> Stream:
    return Stream(inner=gpu.stream)


def default_stream(device: object = None) -> Stream:
    return Stream(inner=gpu.context.stream)


def set_stream(stream: Stream) -> None:
    gpu.current.stream = stream.inner


def stream(stream: Stream | None) -> AbstractContextManager[object]:
    return Stream(inner=stream.inner) if stream else nullcontext()
