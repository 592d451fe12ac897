"""Refusals that callers tell apart, because HIP has an error code for each."""

from softwave.errors import LaunchError, SoftwaveError


class EmptyLaunch(LaunchError):
    """A dimension of the grid or of the workgroup is zero."""


class BlockTooLarge(LaunchError):
    """The GPU allows no workgroup of so many work-items."""


class GridTooLarge(LaunchError):
    """The GPU allows no grid of that size."""


class ExceedsLaunchBounds(LaunchError):
    """The GPU allows the workgroup, but the kernel was not compiled for it."""


class BadArguments(LaunchError):
    """The arguments are missing, or do not fit the kernel."""


class TooMuchLds(LaunchError):
    """Static and dynamic LDS together exceed what one workgroup can have."""


class CooperativeGridTooLarge(LaunchError):
    """The workgroups of a cooperative launch cannot all be resident."""


class BadMapping(SoftwaveError):
    """Addresses cannot be reserved, or memory mapped to them, as was asked."""


class AbandonedRecord(SoftwaveError):
    """The process that recorded a shared event ended before the record was reached."""


class GraphError(SoftwaveError):
    """A change to a graph is refused."""


class CaptureError(SoftwaveError):
    """An operation does not fit the state of a stream capture."""


class NotCapturable(CaptureError):
    """The operation is not allowed while a capture is under way."""


class CaptureInvalidated(CaptureError):
    """An earlier error has spoilt the capture."""


class CaptureUnjoined(CaptureError):
    """A stream that entered the capture has work that the first stream does not wait for."""


class ImplicitDependency(CaptureError):
    """The null stream would have to wait for a capturing stream."""
