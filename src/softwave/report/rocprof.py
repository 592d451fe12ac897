"""The CSV files of rocprof and rocprofv3, as text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod, sqrt
from typing import TypeVar

from softwave.analysis.metrics import METRICS, MetricInputs
from softwave.arithmetic import align_up, ceil_div
from softwave.record.counters import Counters
from softwave.record.kernels import KernelRecord
from softwave.record.run import (
    CallRecord,
    DispatchRecord,
    GpuRecord,
    RangeRecord,
    RunRecord,
    StreamCommand,
    TransferRecord,
)
from softwave.report.labels import direction_of, grouped

_V1_RESULTS = (
    "Index KernelName gpu-id queue-id queue-index pid tid grd wgr lds scr arch_vgpr accum_vgpr "
    "sgpr wave_size sig obj"
)
_V1_TIMES = "DispatchNs BeginNs EndNs CompleteNs DurationNs"
_V1_STATS = "Name Calls TotalDurationNs AverageNs Percentage"
_STATS = f"{_V1_STATS} MinNs MaxNs StdDev"
_RESOURCES = "LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count"
_KERNEL_TRACE = (
    "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name Correlation_Id "
    f"Start_Timestamp End_Timestamp {_RESOURCES} Workgroup_Size_X Workgroup_Size_Y "
    "Workgroup_Size_Z Grid_Size_X Grid_Size_Y Grid_Size_Z"
)
_COUNTERS = (
    "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size Kernel_Id "
    f"Kernel_Name Workgroup_Size {_RESOURCES} Counter_Name Counter_Value Start_Timestamp "
    "End_Timestamp"
)
_API_TRACE = "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp"
_COPY_TRACE = (
    "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id Start_Timestamp "
    "End_Timestamp"
)
_AGENTS = (
    "Node_Id Logical_Node_Id Agent_Type Cpu_Cores_Count Simd_Count Cpu_Core_Id_Base Simd_Id_Base "
    "Max_Waves_Per_Simd Lds_Size_In_Kb Gds_Size_In_Kb Num_Gws Wave_Front_Size Num_Xcc Cu_Count "
    "Array_Count Num_Shader_Banks Simd_Arrays_Per_Engine Cu_Per_Simd_Array Simd_Per_Cu "
    "Max_Slots_Scratch_Cu Gfx_Target_Version Vendor_Id Device_Id Location_Id Domain "
    "Drm_Render_Minor Num_Sdma_Engines Num_Sdma_Xgmi_Engines Num_Sdma_Queues_Per_Engine "
    "Num_Cp_Queues Max_Engine_Clk_Ccompute Max_Engine_Clk_Fcompute Sdma_Fw_Version Fw_Version "
    "Capability Cu_Per_Engine Max_Waves_Per_Cu Family_Id Workgroup_Max_Size Grid_Max_Size "
    "Local_Mem_Size Hive_Id Gpu_Id Workgroup_Max_Dim_X Workgroup_Max_Dim_Y Workgroup_Max_Dim_Z "
    "Grid_Max_Dim_X Grid_Max_Dim_Y Grid_Max_Dim_Z Name Vendor_Name Product_Name Model_Name"
)
_LDS_UNIT = 512
_HIP_CALL = re.compile(r"(__)?hip[A-Z]")

Durations = dict[str, list[int]]
_Timed = TypeVar("_Timed", bound=CallRecord | RangeRecord | StreamCommand)


class _Number(str):
    """A number that is formatted already, and is written without quotes."""


def _cell(value: object) -> str:
    if type(value) is not str:
        return str(value)
    # A spreadsheet would run these as formulas.
    text = "'" + value if value.lstrip(" ").startswith(tuple("=+-@\t\r")) else value
    return '"' + text.replace('"', '""').replace("\0", "") + '"'


def _csv(header: str, rows: Iterable[Sequence[object]]) -> str:
    return "".join(",".join(map(_cell, row)) + "\n" for row in (header.split(), *rows))


def _real(value: float) -> _Number:
    return _Number(f"{value:.6f}" if value >= 1 else f"{value:.8e}")


def _by_total(durations: Durations) -> Iterator[tuple[str, list[int], int, float]]:
    whole = sum(map(sum, durations.values())) or 1
    for name, times in sorted(durations.items(), key=lambda item: -sum(item[1])):
        yield name, times, sum(times), 100 * sum(times) / whole


def v1_stats(durations: Durations) -> str:
    rows = _by_total(durations)
    return _csv(
        _V1_STATS, ((n, len(t), total, total // len(t), share) for n, t, total, share in rows)
    )


def stats(durations: Durations) -> str:
    rows = []
    for name, times, total, share in _by_total(durations):
        mean = total / len(times)
        deviation = sqrt(sum((each - mean) ** 2 for each in times) / max(len(times) - 1, 1))
        percent = _Number(f"{share:.{2 if share >= 1 else 4}f}")
        extremes = min(times), max(times)
        rows.append((name, len(times), total, _real(mean), percent, *extremes, _real(deviation)))
    return _csv(_STATS, rows)


def _durations(entries: Iterable[_Timed], name: Callable[[_Timed], str]) -> Durations:
    durations: Durations = {}
    for entry in entries:
        durations.setdefault(name(entry), []).append(entry.end_ns - entry.start_ns)
    return durations


def _agent(device: int | None) -> str:
    return f"Agent {0 if device is None else device + 1}"


def _direction(copy: TransferRecord) -> str:
    return "MEMORY_COPY_" + direction_of(copy).upper().replace(" ", "_")


class Tables:
    """Makes each file's text from one record."""

    def __init__(
        self, record: RunRecord, kernel_name: Callable[[KernelRecord], str] | None = None
    ) -> None:
        self.record = record
        self._names = [kernel_name(k) if kernel_name else k.name for k in record.kernels]
        self._copies = [each for each in record.transfers if each.kind == "copy"]
        self._calls = [each for each in record.calls if _HIP_CALL.match(each.name)]

    def _name(self, dispatch: DispatchRecord) -> str:
        return self._names[dispatch.kernel_id]

    def _v1_name(self, dispatch: DispatchRecord) -> str:
        name = self._name(dispatch)
        if name != dispatch.kernel:  # it has been shortened
            return name
        return name + (" [clone .kd]" if name.endswith(")") else ".kd")

    def _resources(self, dispatch: DispatchRecord, lds_bytes: int | None = None) -> list[int]:
        kernel = self.record.kernels[dispatch.kernel_id]
        lds = kernel.lds_bytes if lds_bytes is None else lds_bytes
        registers = kernel.allocated.vgprs, kernel.allocated.agprs, kernel.allocated.sgprs
        return [align_up(lds, _LDS_UNIT), dispatch.scratch_bytes, *registers]

    def _values(self, dispatch: DispatchRecord, counters: Sequence[str]) -> list[float]:
        gpu = self.record.gpus[dispatch.gpu_id]
        measured = MetricInputs(Counters(dispatch.counters), gpu, dispatch.predicted_ns)
        return [METRICS[name].value(measured) for name in counters]

    def _chosen(self, chosen: Iterable[int] | None) -> list[tuple[int, DispatchRecord]]:
        dispatches = self.record.dispatches
        return [(n, dispatches[n]) for n in (range(len(dispatches)) if chosen is None else chosen)]

    def durations(self, domain: str, *, v1: bool = False) -> Durations:
        match domain:
            case "kernel":
                return _durations(self.record.dispatches, self._v1_name if v1 else self._name)
            case "hip_api":
                return _durations(self._calls, lambda call: call.name)
            case "memory_copy":
                return _durations(self._copies, _direction)
            case "marker_api":
                return _durations(self.record.ranges, lambda entry: entry.name)
        raise ValueError(f"rocprof has no domain {domain}")

    def v1_results(
        self, counters: Sequence[str] = (), chosen: Iterable[int] | None = None, times: bool = True
    ) -> str:
        submitted = {call.id: call.start_ns for call in self.record.calls}
        positions = {
            id(dispatch): position
            for stream in grouped(self.record.dispatches, lambda each: each.stream).values()
            for position, dispatch in enumerate(stream)
        }
        rows = []
        for index, each in self._chosen(chosen):
            start, end = each.start_ns, each.end_ns
            stamps = submitted.get(each.call_id or 0, start), start, end, end, end - start
            rows.append(
                (
                    *(index, self._v1_name(each), each.device + 1, each.stream),
                    *(positions[id(each)], each.process, each.thread),
                    *(prod(each.grid), prod(each.block)),
                    *self._resources(each, each.lds_bytes),
                    self.record.kernels[each.kernel_id].wave_size,
                    *("0x0", hex(each.kernel_id + 1 << 8)),
                    *(_Number(f"{value:.10f}") for value in self._values(each, counters)),
                    *(stamps if times else ()),
                )
            )
        return _csv(" ".join([_V1_RESULTS, *counters, _V1_TIMES if times else ""]), rows)

    def kernel_trace(self) -> str:
        rows = (
            (
                *("KERNEL_DISPATCH", _agent(each.device), each.stream + 1, each.stream),
                *(each.thread, index + 1, each.kernel_id + 1, self._name(each)),
                *(each.call_id or 0, each.start_ns, each.end_ns),
                *(*self._resources(each), *each.block, *each.grid),
            )
            for index, each in self._chosen(None)
        )
        return _csv(_KERNEL_TRACE, rows)

    def counter_collection(
        self, counters: Sequence[str], chosen: Iterable[int] | None = None
    ) -> str:
        lines = [_csv(_COUNTERS, ())]
        for index, each in self._chosen(chosen):
            head = (
                *(each.call_id or 0, index + 1, _agent(each.device), each.stream + 1),
                *(each.process, each.thread, prod(each.grid), each.kernel_id + 1),
                *(self._name(each), prod(each.block), *self._resources(each)),
            )
            before, after = ",".join(map(_cell, head)), f"{each.start_ns},{each.end_ns}"
            for name, value in zip(counters, self._values(each, counters), strict=True):
                lines.append(f'{before},"{name}",{_real(value)},{after}\n')
        return "".join(lines)

    def hip_api_trace(self) -> str:
        return _api_trace(
            ("HIP_COMPILER_API" if call.name.startswith("__") else "HIP_RUNTIME_API", call.id, call)
            for call in self._calls
        )

    def marker_api_trace(self) -> str:
        return _api_trace(("MARKER_CORE_API", 0, entry) for entry in self.record.ranges)

    def memory_copy_trace(self) -> str:
        rows = (
            (
                *("MEMORY_COPY", _direction(each), each.stream),
                *(_agent(each.from_device), _agent(each.to_device)),
                *(each.call_id or 0, each.start_ns, each.end_ns),
            )
            for each in self._copies
        )
        return _csv(_COPY_TRACE, rows)

    def agent_info(self) -> str:
        used = self.record.commands
        agents: list[dict[str, object]] = [
            {"Agent_Type": "CPU", "Name": "CPU", "Vendor_Name": "CPU"}
        ]
        for device, gpu in sorted({each.device: each.gpu_id for each in used}.items()):
            agents.append(_gpu_agent(device + 1, self.record.gpus[gpu]))
        columns = _AGENTS.split()
        return _csv(
            _AGENTS, ([a.get(c, "" if "Name" in c else 0) for c in columns] for a in agents)
        )


def _api_trace(entries: Iterable[tuple[str, int, CallRecord | RangeRecord]]) -> str:
    rows = (
        (domain, e.name, e.process, e.thread, number, e.start_ns, e.end_ns)
        for domain, number, e in entries
    )
    return _csv(_API_TRACE, rows)


def _gpu_agent(node: int, gpu: GpuRecord) -> dict[str, object]:
    cus, engines, chip = gpu.compute_units, gpu.shader_engines, gpu.chip
    # The record may be of a later release, with a target that this one does not have.
    major, minor, stepping = chip._replace(target=gpu.target).version
    arrays = engines * gpu.arrays_per_engine
    return {
        **dict.fromkeys(("Node_Id", "Logical_Node_Id", "Gpu_Id"), node),
        **dict.fromkeys(
            ("Workgroup_Max_Size", *(f"Workgroup_Max_Dim_{a}" for a in "XYZ")),
            chip.max_workgroup_size,
        ),
        **dict.fromkeys(
            ("Grid_Max_Size", *(f"Grid_Max_Dim_{a}" for a in "XYZ")), chip.max_grid_workitems
        ),
        "Agent_Type": "GPU",
        "Simd_Count": cus * gpu.simds_per_cu,
        "Max_Waves_Per_Simd": gpu.wave_slots,
        "Lds_Size_In_Kb": chip.max_lds_bytes >> 10,
        "Wave_Front_Size": gpu.wave_size,
        "Num_Xcc": gpu.dies,
        "Cu_Count": cus,
        "Array_Count": arrays,
        "Num_Shader_Banks": engines,
        "Simd_Arrays_Per_Engine": gpu.arrays_per_engine,
        "Cu_Per_Simd_Array": ceil_div(cus, arrays),
        "Simd_Per_Cu": gpu.simds_per_cu,
        "Gfx_Target_Version": major * 10000 + minor * 100 + stepping,
        "Vendor_Id": 0x1002,
        "Device_Id": gpu.chip_id,
        "Max_Engine_Clk_Fcompute": gpu.clock_mhz,
        "Cu_Per_Engine": cus // engines,
        "Max_Waves_Per_Cu": gpu.simds_per_cu * gpu.wave_slots,
        "Local_Mem_Size": gpu.memory_bytes,
        "Name": gpu.target,
        "Vendor_Name": "AMD",
        "Product_Name": gpu.product,
    }
