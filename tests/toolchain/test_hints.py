"""The messages are clang's, GNU ld's and lld's."""

import pytest

from softwave.toolchain.hints import hints_for

HEADERS = "`softwave install headers`"


@pytest.mark.parametrize(
    ("message", "remedies"),
    [
        ("fatal error: 'thrust/sort.h' file not found", [HEADERS]),
        ("fatal error: 'hip/hip_ext_ocp.h' file not found", [HEADERS]),
        ("fatal error: 'rocfft.h' file not found", ["<rocfft/rocfft.h>", HEADERS]),
        ("error: use of undeclared identifier 'rocblas_strsm_batched'", [HEADERS]),
        ("error: unknown type name 'hipsparseSpGEMMDescr_t'", [HEADERS]),
        ("undefined reference to `hipblasLtCreate'", ["-lhipblaslt"]),
        ("undefined symbol: rocsparse_create_handle", ["`softwave install rocsparse`"]),
        ("undefined reference to `ncclAllReduce'", ["-lrccl"]),
        ("/usr/bin/ld: cannot find -lrocalution: No such file", ["no librocalution"]),
        ("fatal error: 'hip_runtime.h' file not found", ["<hip/hip_runtime.h>"]),
        ("fatal error: 'hip_helpers.h' file not found", []),
        ("error: use of undeclared identifier '__AMDGCN_WAVEFRONT_SIZE'", ["warpSize"]),
        ("error: use of undeclared identifier 'rock'", []),
        ("undefined reference to `hippo()'", []),
        ("/usr/bin/ld: cannot find -lrocksdb: No such file", []),
    ],
)
def test_remedies_with_pip_alone(message, remedies):
    hints = hints_for(message)
    assert len(hints) == len(remedies)
    assert all(remedy in hint for remedy, hint in zip(remedies, hints, strict=True))


def test_what_is_installed_is_not_suggested(amd_headers, monkeypatch):
    monkeypatch.setenv("SOFTWAVE_DATA_DIR", str(amd_headers))
    assert not hints_for("'thrust/absent.h' file not found; undeclared identifier 'hipAbsent'")
