"""The table of instructions: how each is lifted, and how faithfully."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from softwave.isa.instruction import Instruction
from softwave.lift.values import Value
from softwave.lift.wave import Wave

Handler = Callable[[Wave, Instruction], Value | None]
H = TypeVar("H", bound=Handler)


class Refused(Exception):
    """An instruction, or this form of it, is not modelled. The message says why."""


class Support(NamedTuple):
    status: str  # exact, approximate or refused
    note: str = ""  # the bound of an approximation, or the reason for a refusal


_HANDLERS: dict[str, Handler] = {}
_SUPPORT: dict[str, Support] = {}
_REFUSED_PREFIXES: dict[str, str] = {}


def _declare(name: str, how: Support) -> None:
    if name in _SUPPORT:
        raise ValueError(f"{name} is defined twice")
    _SUPPORT[name] = how


def instruction(*names: str, approximate: str = "") -> Callable[[H], H]:
    """Registers a function as the meaning of opcodes. `approximate` states its error bound."""

    def register(handler: H) -> H:
        for name in names:
            _declare(name, Support("approximate" if approximate else "exact", approximate))
            _HANDLERS[name] = handler
        return handler

    return register


def no_effect(*names: str) -> None:
    """Defines instructions that change no register and no memory."""
    instruction(*names)(_nothing)


def _nothing(wave: Wave, inst: Instruction) -> None:
    pass


def refuse(reason: str, *names: str) -> None:
    """Declares instructions as not modelled. A name that ends in `*` is a prefix."""
    for name in names:
        if name.endswith("*"):
            _REFUSED_PREFIXES[name[:-1]] = reason
        else:
            _declare(name, Support("refused", reason))


def support(name: str) -> Support:
    """Returns how faithfully an opcode is modelled. Raises `KeyError` if it has no entry."""
    for prefix, reason in _REFUSED_PREFIXES.items():
        if name.startswith(prefix) and name not in _SUPPORT:
            return Support("refused", reason)
    return _SUPPORT[name]


def handler_of(name: str) -> Handler:
    if name in _HANDLERS:
        return _HANDLERS[name]
    try:
        raise Refused(support(name).note)
    except KeyError:
        raise Refused("its meaning has not been written") from None
