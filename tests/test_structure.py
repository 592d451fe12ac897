"""Rules of the design that the import contract cannot state."""

import ast
import graphlib
import re
from pathlib import Path

import grimp
import pytest

import softwave

PACKAGE = Path(softwave.__file__).parent
# The last two handle the compiler's target names, and stand in for a header of AMD's.
KNOW_CHIPS = (
    "targets/",
    "isa/",
    "toolchain/target_names.py",
    "toolchain/sdk/include/hip/amd_detail/amd_hip_fp8.h",
)
TOOLS = ("observers/", "analysis/", "timing/", "record/", "report/")

CHIP = re.compile(r"gfx(?!000)\d|(?<![a-z])([rc]dna|gcn\d|navi\d|mi\d{3}x?\b)", re.IGNORECASE)
MNEMONIC = re.compile(
    r"(?<![a-z_])(v|s|ds|tbuffer)_([a-z(\[\\.]|$)"
    r"|(?<![a-z_])(global|flat|scratch|buffer)_((load|store|atomic)(_[bdiu(\[]|_?$)|$)"
    r"|^_?(mfma|wmma|waitcnt|vmcnt|lgkmcnt|d16|dpp)[_(\\]"
)
NAME_OR_TEXT = r"\b(inst|instruction|row|half|part|site|line)\.(name|text|mnemonic)$"
FAMILY = r"\.compute_capability|\.architecture|generation\.name"
TEXT_TESTS = {"startswith", "endswith", "match", "search", "fullmatch", "findall", "partition"}


def files(pattern, *, under=("",), but=()):
    paths = (str(path.relative_to(PACKAGE)) for path in sorted(PACKAGE.rglob(pattern)))
    return [
        path for path in paths if path.startswith(under) and not path.startswith((*but, "_built"))
    ]


def code_words(source):
    """Yields each name, and each string that is not prose, with its line."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant):
            # A sentence, such as a message or an example in the help, decides nothing.
            if isinstance(node.value, str) and node not in docstrings and " " not in node.value:
                yield node.lineno, node.value
        else:
            for field in ("id", "attr", "name", "arg"):
                if isinstance(name := getattr(node, field, None), str):
                    yield node.lineno, name


def chip_tests(source):
    """Finds chip names, and any use of a GPU's version, name or family that could decide."""
    found = [(line, word) for line, word in code_words(source) if CHIP.search(word)]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Subscript):
            operands = [node.value]
        elif isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
        elif isinstance(node, ast.Attribute) and node.attr in TEXT_TESTS:
            operands = [node.value]
        else:
            continue
        # Code may ask whether a binary is for this very GPU, but not take its name apart.
        is_identity = isinstance(node, ast.Compare) and not any(
            isinstance(each, ast.Constant) for each in operands
        )
        fields = "version" if is_identity else "(version|target|product|marketing_name)"
        found += [
            (node.lineno, text)
            for text in map(ast.unparse, operands)
            if re.search(
                rf"((gpu|chip)\.{fields}|{FAMILY})$",
                text,
            )
        ]
    return found


def mnemonic_tests(source):
    """Finds pieces of mnemonics, and any reading of an instruction's name or text that decides."""
    tree = ast.parse(source)
    # What is interpolated into a message is advice for the user.
    pieces = {
        (part.lineno, part.value)
        for node in ast.walk(tree)
        if isinstance(node, ast.JoinedStr)
        for part in node.values
        if isinstance(part, ast.Constant)
    }
    strings = {(n.lineno, n.value) for n in ast.walk(tree) if isinstance(n, ast.Constant)} - pieces
    found = [each for each in code_words(source) if each in strings and MNEMONIC.search(each[1])]
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in TEXT_TESTS:
            operands = [node.func.value, *node.args]
        else:
            continue
        found += [
            (node.lineno, text)
            for text in map(ast.unparse, operands)
            if re.search(NAME_OR_TEXT, text)
        ]
    return found


def forbid(find, paths):
    assert paths
    sources = {path: (PACKAGE / path).read_text() for path in paths}
    found = [f"{path}:{line}: {word}" for path in paths for line, word in find(sources[path])]
    assert not found, "\n".join(found)


def test_only_the_targets_know_chips_by_name_or_version():
    forbid(chip_tests, files("*.py", but=KNOW_CHIPS))


def test_native_code_and_kernels_name_no_chips():
    def find(source):
        # LLVM's own names for builtins are features, whatever they end in.
        code = re.sub(r"//.*|__builtin_amdgcn_\w+", "", source)
        return [(n, line) for n, line in enumerate(code.splitlines(), 1) if CHIP.search(line)]

    paths = [
        path for kind in ("c", "h", "hip", "js") for path in files(f"*.{kind}", but=KNOW_CHIPS)
    ]
    forbid(find, paths)


def test_tools_ask_opcode_properties_and_not_mnemonics():
    forbid(mnemonic_tests, files("*.py", under=TOOLS))


@pytest.mark.parametrize(
    ("find", "source"),
    [
        (chip_tests, 'fast = gpu.target == "gfx942"'),
        (chip_tests, "is_cdna = not features.supports_wgp"),
        (chip_tests, "fast = self._gpu.version[0] >= 11"),
        (chip_tests, "fast = gpu.version >= (9, 4)"),
        (chip_tests, 'fast = gpu.target.endswith("942")'),
        (chip_tests, 'fast = "Instinct" in gpu.product'),
        (mnemonic_tests, 'is_tied = "fmac" in part.name'),
        (mnemonic_tests, 'is_wait = "_wait" in site.text'),
        (chip_tests, "fast = gpu.architecture.startswith(family)"),
        (mnemonic_tests, 'names = ("v_fmac", "v_mac")'),
        (mnemonic_tests, 'is_lds = name.startswith("ds_")'),
        (mnemonic_tests, 'count = re.search(r"vmcnt\\((\\d+)", text)'),
        (mnemonic_tests, "is_wait = inst.name in waits"),
    ],
)
def test_the_rules_find_what_they_forbid(find, source):
    assert find(source)


def test_no_files_import_each_other_in_a_circle():
    """Imports under TYPE_CHECKING and within functions count too."""
    graph = grimp.build_graph("softwave", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # or it names the circle
    assert order.index("softwave.errors") < order.index("softwave.cli")
