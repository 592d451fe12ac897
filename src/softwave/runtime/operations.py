"""The operation that a thread is carrying out, such as aten::addmm or hipblasDdot."""

import threading

WRITE_VALUE = "hipStreamWriteValue"


class _Current(threading.local):
    name: str | None = None


current_operation = _Current()
