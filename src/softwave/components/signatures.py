"""Checks OpenPGP signatures with gpgv.

Sequoia and its bindings will not do: they refuse AMD's key, whose own certificate uses SHA-1.
"""

import base64
import binascii
import re
import shutil
import subprocess
from pathlib import Path

from softwave.errors import SetupError

# Headers, a blank line, the base 64, and a checksum that begins with "=".
_ARMOUR = re.compile(rb"BEGIN PGP PUBLIC KEY BLOCK-----.*?\n\s*\n(.*?)\n(?:=|-----)", re.DOTALL)


class BadSignature(SetupError):
    """A message is not signed by the key that it should be."""


def verified_text(message: bytes, key: bytes, fingerprint: str | None, scratch: Path) -> str:
    """Returns the signed part of a clear-signed message. The key may be armoured or binary.

    With a `fingerprint`, only that key counts, whatever else `key` holds.
    """
    if not shutil.which("gpgv"):
        raise SetupError(
            "checking the signature of AMD's repository needs the program gpgv. "
            "Install the package gpgv or gnupg2, or give the packages with --from."
        )
    try:
        keyring = b"".join(map(base64.b64decode, _ARMOUR.findall(key))) or key
    except binascii.Error as error:
        raise BadSignature("the key is damaged") from error
    (scratch / "keyring.gpg").write_bytes(keyring)
    options = ["--homedir", ".", "--keyring", "./keyring.gpg", "--status-fd", "2", "--output", "-"]
    result = subprocess.run(["gpgv", *options], input=message, cwd=scratch, capture_output=True)
    status = result.stderr.decode(errors="replace")
    # An expired or revoked key gives VALIDSIG too, but no GOODSIG. The last word is the main key.
    signers = re.findall(r"(?m)^\[GNUPG:\] VALIDSIG .* (\w+)$", status)
    if result.returncode or not re.search(r"(?m)^\[GNUPG:\] GOODSIG ", status):
        remarks = "; ".join(re.findall(r"(?m)^gpgv: +(.+)", status))
        raise BadSignature(f"its signature is not valid ({remarks})")
    if fingerprint and fingerprint not in signers:
        raise BadSignature(f"it is signed by the key {signers[0]}, and not by {fingerprint}")
    return result.stdout.decode(errors="replace")
