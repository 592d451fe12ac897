"""The exceptions that reach users. Each message names the cause and any remedy."""


class SoftwaveError(Exception):
    """Base of every error that softwave reports on purpose."""


class SetupError(SoftwaveError):
    """A setting is wrong, or this machine lacks something that softwave needs."""


class CompileError(SoftwaveError):
    """The compiler or linker rejected its input."""


class CodeObjectError(SoftwaveError):
    """A bundle or code object is damaged, too large, or built for another GPU."""

    file: str | None = None  # that it came from, which the message then starts with


class UnsupportedError(SoftwaveError):
    """The program uses an instruction or a feature that softwave does not model."""


class OutOfMemoryError(SoftwaveError):
    """The simulated GPU, or the machine beneath it, has no room for an allocation."""


class LaunchError(SoftwaveError):
    """A launch is refused before it runs: its sizes or arguments do not fit the kernel."""


class ObserverError(SoftwaveError):
    """A hook of an observer raised an exception, which is this one's cause."""


class KernelFault(SoftwaveError):
    """A running kernel was stopped."""

    was_returned = False  # to the program, as a status or an exception


class MemoryFault(KernelFault):
    """A kernel touched memory that the GPU cannot reach."""

    address: int | None = None


class StackOverflow(MemoryFault):
    """A kernel ran past the end of its private segment."""


class KernelTrap(KernelFault):
    """A kernel executed a trap, as `assert` and `abort` do."""
