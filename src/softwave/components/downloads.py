"""Fetches files over HTTP, or from file: URLs."""

import base64
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import unquote
from urllib.request import Request, urlopen

from softwave.components.debs import sha256_of
from softwave.components.meter import metered
from softwave.components.packages import Package
from softwave.errors import SetupError

_CREDENTIALS = re.compile(r"(?<=://)([^/@\s]*)@")
_TIMEOUT_SECONDS = 60
_PAUSES_SECONDS = (0, 0.5, 2)
_CHUNK_BYTES = 1 << 18
_MAX_INDEX_BYTES = 256 << 20


class DownloadError(SetupError):
    """A transfer failed, and might work another time."""


class NotFound(SetupError):
    """The server has no such file."""


def without_password(text: str) -> str:
    return _CREDENTIALS.sub("", text)


def is_whole(deb: Path, package: Package) -> bool:
    return deb.exists() and sha256_of(deb) == package.digest


def read_url(url: str) -> bytes:
    data = bytearray()

    def attempt() -> None:
        data.clear()
        for chunk in _chunks(url, 0, _MAX_INDEX_BYTES):
            data.extend(chunk)

    _with_retries(attempt)
    return bytes(data)


def download(url: str, package: Package, deb: Path) -> None:
    """Goes on from what the file already holds, and checks the package's hash."""

    def attempt() -> None:
        with deb.open("ab") as file, metered("downloading", package.download_size) as meter:
            start = file.tell()
            for chunk in _chunks(url, start, package.download_size):
                file.write(chunk)
                meter.reach(file.tell())
        if not is_whole(deb, package):
            deb.unlink()
            # Only after a resumed download can the fault lie in what was here before.
            raise (DownloadError if start else SetupError)(
                f"{without_password(url)} does not have the hash that the signed index gives for it"
            )

    _with_retries(attempt)


def _with_retries(attempt: Callable[[], None]) -> None:
    for pause in _PAUSES_SECONDS:
        try:
            return attempt()
        except DownloadError:
            time.sleep(pause)
    attempt()


def _chunks(url: str, start: int, end: int) -> Iterator[bytes]:
    """Yields a file's bytes from `start` to `end`, or to its own end if that comes first."""
    if start >= end:
        return
    with _opened(url, start) as response:
        position = start if response.status == HTTPStatus.PARTIAL_CONTENT else 0
        promised = position + int(response.headers.get("Content-Length", 0))
        while position < end and (chunk := response.read1(min(_CHUNK_BYTES, end - position))):
            yield chunk[max(start - position, 0) :]  # a server may ignore the range
            position += len(chunk)
        if position < min(promised, end):
            raise HTTPException("the connection was closed early")


@contextmanager
def _opened(url: str, start: int) -> Iterator[Any]:
    failure = f"cannot fetch {without_password(url)}"
    try:
        request = Request(without_password(url), headers={"User-Agent": "softwave"})
        if start:
            request.add_header("Range", f"bytes={start}-")
        if found := _CREDENTIALS.search(url):
            token = base64.b64encode(unquote(found[1]).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            yield response
    except HTTPError as error:
        if error.code == HTTPStatus.NOT_FOUND:
            raise NotFound(f"{failure}: {error}") from error
        raise DownloadError(f"{failure}: {error}") from error
    except URLError as error:
        if isinstance(error.reason, FileNotFoundError | NotADirectoryError):
            raise NotFound(f"{failure}: there is no such file") from error
        raise DownloadError(f"{failure}: {error.reason}") from error
    except (OSError, HTTPException, ValueError) as error:
        raise DownloadError(f"{failure}: {error}") from error
