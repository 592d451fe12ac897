"""The SDK's `rocprof` and `rocprofv3`."""

import argparse
import difflib
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from softwave.analysis.metrics import METRICS
from softwave.cli import outputs
from softwave.cli.arguments import SETTINGS, SWITCHES
from softwave.cli.recording import exit_after, recorded_run
from softwave.cli.rocprof_inputs import Job, numbers_in, read_jobs
from softwave.errors import SetupError
from softwave.record import built_in
from softwave.record.kernels import KernelRecord
from softwave.record.run import RunRecord
from softwave.report import rocprof
from softwave.report.labels import grouped
from softwave.report.text import base_name, duration, short_name, table
from softwave.report.trace import trace_text

_VERSION = "%(prog)s, as softwave provides it"
_ESTIMATES = "durations are softwave's modelled estimates, not measurements"
_DOMAINS = {
    "kernel": "KERNEL_DISPATCH",
    "hip_api": "HIP_API",
    "memory_copy": "MEMORY_COPY",
    "marker_api": "MARKER_API",
}
_V3_TRACES = {
    "--kernel-trace": ["kernel"],
    "--hip-trace": ["hip_api"],
    "--hip-runtime-trace": ["hip_api"],
    "--hip-compiler-trace": ["hip_api"],
    "--memory-copy-trace": ["memory_copy"],
    "--marker-trace": ["marker_api"],
    "-r --runtime-trace": list(_DOMAINS),
    "-s --sys-trace": list(_DOMAINS),
}


def _switch(word: str) -> bool:
    if word.lower() not in ("on", "off", "true", "false", "yes", "no", "1", "0"):
        raise argparse.ArgumentTypeError(f"expected on or off, not {word!r}")
    return word.lower() in ("on", "true", "yes", "1")


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from error


def _list_counters(derived: bool | None = None) -> int:
    rows = [
        (name, m.meaning) for name, m in sorted(METRICS.items()) if derived in (None, m.derived)
    ]
    print(*table(rows, "<<"), sep="\n")
    return 0


def _known(jobs: Iterable[Job], lister: str) -> None:
    for name in (name for job in jobs for name in job.counters if name not in METRICS):
        guesses = difflib.get_close_matches(name, METRICS, 1, 0.8)
        guess = f" (did you mean {guesses[0]}?)" if guesses else ""
        raise SetupError(f"softwave has no counter {name!r}{guess}; `{lister}` lists them")


def _run(command: list[str]) -> AbstractContextManager[RunRecord]:
    if not command:
        raise SetupError("name the program to profile after the options")
    unset = dict.fromkeys((*SETTINGS, *SWITCHES, "exact", "representative"))
    return recorded_run(argparse.Namespace(target=["--", *command], **unset))


def _chosen(record: RunRecord, job: Job) -> list[int]:
    """Returns the dispatches whose counters a job wants."""
    calls: Counter[int] = Counter()
    chosen = []
    for index, dispatch in enumerate(record.dispatches):
        calls[dispatch.kernel_id] += 1
        if job.wants(index, dispatch.kernel, calls[dispatch.kernel_id], dispatch.device):
            chosen.append(index)
    return chosen


def _short(kernel: KernelRecord) -> str:
    """Shortens a name. A built-in kernel keeps its namespace, as no column can mark it."""
    return (built_in.NAMESPACE if kernel.built_in else "") + base_name(kernel.name)


def version_1(words: list[str]) -> int:
    parser = argparse.ArgumentParser("rocprof", allow_abbrev=False, description=_ESTIMATES)
    add = parser.add_argument
    add("-v", "--version", action="version", version=_VERSION)
    add("-i", metavar="FILE", help="a text file with `pmc:`, `range:`, `kernel:` and `gpu:` lines")
    add("-o", metavar="FILE.csv", help="default: results.csv, or the input's name with .csv")
    add("--stats", action="store_true", help="also write FILE.stats.csv")
    add("--timestamp", type=_switch, metavar="on|off")
    add("--basenames", type=_switch, metavar="on|off")
    for name in ("--hip-trace", "--hsa-trace", "--roctx-trace", "--sys-trace"):
        add(name, action="store_true", dest="traces", help="also write FILE.json, for Perfetto")
    for name in ("-d", "-t", "--obj-tracking", "--cmd-qts", "--flush-rate"):
        add(name, dest="ignored", metavar="VALUE", help="accepted; it has no effect here")
    add("--list-basic", dest="derived", action="store_false", default=None)
    add("--list-derived", dest="derived", action="store_true", default=None)
    add("command", nargs=argparse.REMAINDER)
    options = parser.parse_args(words)
    if options.derived is not None:
        return _list_counters(options.derived)

    jobs = read_jobs(options.i) if options.i else [Job()]
    _known(jobs, "rocprof --list-basic` or `--list-derived")
    output = Path(
        options.o or (Path(options.i).with_suffix(".csv") if options.i else "results.csv")
    )
    if output.suffix != ".csv":
        raise SetupError(f"-o must name a .csv file, not {output}")
    domains = {"stats": "kernel"} if options.stats or options.traces else {}
    domains |= {"hip_stats": "hip_api", "copy_stats": "memory_copy"} if options.traces else {}
    stats = {output.with_suffix(f".{suffix}.csv"): domain for suffix, domain in domains.items()}
    traces = [output.with_suffix(".json")] if stats else []
    outputs.require_writable([output, *stats, *traces])
    counters = list(dict.fromkeys(name for job in jobs for name in job.counters))
    times = bool(stats or options.timestamp)

    with _run(options.command[options.command[:1] == ["--"] :]) as record:
        tables = rocprof.Tables(record, _short if options.basenames else None)
        files: dict[Path, Callable[[], str]] = {
            output: partial(tables.v1_results, counters, _chosen(record, jobs[0]), times)
        }
        for path, domain in stats.items():
            files[path] = partial(rocprof.v1_stats, tables.durations(domain, v1=True))
        files |= dict.fromkeys(traces, partial(trace_text, record))
        places = outputs.write_files(files)
    return _finish("rocprof", record, places)


def _v3_parser() -> argparse.ArgumentParser:
    usage = "rocprofv3 [OPTIONS] -- PROGRAM [ARGS...]"
    parser = argparse.ArgumentParser("rocprofv3", usage, _ESTIMATES, allow_abbrev=False)
    add = parser.add_argument
    flag: dict[str, Any] = {"type": _switch, "nargs": "?", "const": True, "metavar": "BOOL"}
    add("-v", "--version", action="version", version=_VERSION)
    add("-i", "--input", metavar="FILE", help="`pmc:` lines, or JSON with `jobs`")
    add("-o", "--output-file", metavar="NAME", help="what each file's name starts with")
    add("-d", "--output-directory", metavar="DIR")
    add("-f", "--output-format", nargs="+", choices=("csv", "pftrace"), type=str.lower)
    for names in (*_V3_TRACES, "--stats", "-S --summary", "-T --truncate-kernels"):
        add(*names.split(), **flag)
    add("-M", "--mangled-kernels", **flag)
    add("-L", "--list-avail", "--list-metrics", action="store_true", help="list the counters")
    add("--pmc", nargs="+", action="append", default=[], metavar="COUNTER")
    add("--kernel-include-regex", type=_pattern, metavar="REGEX")
    add("--kernel-exclude-regex", type=_pattern, metavar="REGEX")
    add("--kernel-iteration-range", nargs="+", metavar="RANGE")
    add("--log-level", help="accepted; it has no effect here")
    return parser


def version_3(words: list[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    options = _v3_parser().parse_args(words[:split])
    if options.list_avail:
        return _list_counters()
    filters = Job(
        include=options.kernel_include_regex,
        exclude=options.kernel_exclude_regex,
        calls=numbers_in(options.kernel_iteration_range),
    )
    jobs = [job.narrowed(filters) for job in read_jobs(options.input)] if options.input else []
    jobs += [filters._replace(counters=re.findall(r"[^\s,]+", " ".join(p))) for p in options.pmc]
    _known(jobs, "rocprofv3 --list-avail")
    domains = {
        domain
        for names, own in _V3_TRACES.items()
        if getattr(options, names.split("--")[-1].replace("-", "_"))
        for domain in own
    }
    if not (domains or jobs):
        raise SetupError("say what to collect, as in `rocprofv3 --kernel-trace -- ./program`")
    folder, name = options.output_directory or ".", options.output_file or "%hostname%/%pid%"
    passes: dict[str, Job | None] = {os.path.join(folder, name): next(iter(jobs), None)}
    if len(jobs) > 1 or (jobs and options.input):
        passes = {os.path.join(folder, f"pmc_{n}", name): job for n, job in enumerate(jobs, 1)}
    is_per_process = "%pid%" in f"{folder}{name}"
    for prefix, job in passes.items():
        outputs.require_folder(Path(os.path.dirname(_expanded(prefix.partition("%pid%")[0], 0))))
        if not is_per_process:
            suffixes = _v3_suffixes(options, domains, job)
            outputs.require_writable([Path(f"{_expanded(prefix, 0)}_{each}") for each in suffixes])

    with _run(words[split + 1 :]) as record:
        files: dict[Path, Callable[[], str]] = {}
        for process, part in (_by_process(record) if is_per_process else {0: record}).items():
            for prefix, job in passes.items():
                for suffix, make in _v3_files(part, options, domains, job).items():
                    files[Path(f"{_expanded(prefix, process)}_{suffix}")] = make
        places = outputs.write_files(files)
    if options.summary:
        print(_v3_summary(rocprof.Tables(record), domains), file=sys.stderr)
    return _finish("rocprofv3", record, places)


def _expanded(path: str, process: int) -> str:
    ranks = (os.environ.get(name) for name in ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"))
    keys = {"hostname": os.uname().nodename, "pid": process, "rank": next(filter(None, ranks), 0)}
    return re.sub(r"%(hostname|pid|rank)%", lambda match: str(keys[match[1]]), path)


def _by_process(record: RunRecord) -> dict[int, RunRecord]:
    dispatches = grouped(record.dispatches, lambda each: each.process)
    transfers = grouped(record.transfers, lambda each: each.process)
    calls = grouped(record.calls, lambda each: each.process)
    ranges = grouped(record.ranges, lambda each: each.process)
    return {
        process: msgspec.structs.replace(
            record,
            dispatches=dispatches.get(process, []),
            transfers=transfers.get(process, []),
            calls=calls.get(process, []),
            ranges=ranges.get(process, []),
        )
        for process in sorted({*dispatches, *transfers, *calls, *ranges})
    }


def _v3_suffixes(options: argparse.Namespace, domains: set[str], job: Job | None) -> list[str]:
    """Returns the ends of the names of all the files that a run may give."""
    formats = options.output_format or ["csv"]
    suffixes = ["results.pftrace"] if "pftrace" in formats else []
    if "csv" in formats:
        suffixes.append("agent_info.csv")
        if job and job.counters:
            suffixes.append("counter_collection.csv")
        traced = [domain for domain in _DOMAINS if domain in domains]
        suffixes += [f"{domain}_trace.csv" for domain in traced]
        if options.stats and traced:
            suffixes += [f"{domain}_stats.csv" for domain in (*traced, "domain")]
    return suffixes


def _v3_files(
    record: RunRecord, options: argparse.Namespace, domains: set[str], job: Job | None
) -> dict[str, Callable[[], str]]:
    """Returns the maker of each file, by suffix. A domain in which nothing happened has none."""
    naming = (lambda kernel: f"{kernel.symbol}.kd") if options.mangled_kernels else None
    tables = rocprof.Tables(record, _short if options.truncate_kernels else naming)
    files: dict[str, Callable[[], str]] = {
        "results.pftrace": partial(trace_text, record),
        "agent_info.csv": tables.agent_info,
    }
    if job:
        collect = partial(tables.counter_collection, job.counters, _chosen(record, job))
        files["counter_collection.csv"] = collect
    totals = {}
    for domain in filter(domains.__contains__, _DOMAINS):
        if durations := tables.durations(domain):
            totals[_DOMAINS[domain]] = [time for times in durations.values() for time in times]
            files[f"{domain}_trace.csv"] = getattr(tables, f"{domain}_trace")
            files[f"{domain}_stats.csv"] = partial(rocprof.stats, durations)
            files["domain_stats.csv"] = partial(rocprof.stats, totals)
    return {each: files[each] for each in _v3_suffixes(options, domains, job) if each in files}


def _v3_summary(tables: rocprof.Tables, domains: set[str]) -> str:
    rows = [("Name", "Domain", "Calls", "Total", "Average")]
    for domain in filter(domains.__contains__, _DOMAINS):
        for name, times in sorted(tables.durations(domain).items(), key=lambda e: -sum(e[1])):
            figures = str(len(times)), duration(sum(times)), duration(sum(times) / len(times))
            rows.append((short_name(name), _DOMAINS[domain], *figures))
    return "\n".join(table(rows, "<<>>>"))


def _finish(tool: str, record: RunRecord, places: dict[Path, Path]) -> int:
    written = [f"wrote {path}" for path in places.values()] or ["the program did not use the GPU"]
    for line in (*written, _ESTIMATES, *(n for n in record.notes if "source lines" not in n)):
        print(f"{tool}: {line}", file=sys.stderr)
    return exit_after(record, in_place=outputs.are_in_place(places))


TOOLS = {"rocprof": version_1, "rocprofv3": version_3}
