"""The SDK's rocprof and rocprofv3. The headers are those of files from real cards."""

import pytest

from tests.profile.runs import HERE, rows_of

RESOURCES = "LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count"
HEADERS = {
    "results.csv": "Index KernelName gpu-id queue-id queue-index pid tid grd wgr lds scr arch_vgpr "
    "accum_vgpr sgpr wave_size sig obj DispatchNs BeginNs EndNs CompleteNs DurationNs",
    "results.stats.csv": "Name Calls TotalDurationNs AverageNs Percentage",
    "x_kernel_stats.csv": "Name Calls TotalDurationNs AverageNs Percentage MinNs MaxNs StdDev",
    "x_kernel_trace.csv": "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id "
    f"Kernel_Name Correlation_Id Start_Timestamp End_Timestamp {RESOURCES} Workgroup_Size_X "
    "Workgroup_Size_Y Workgroup_Size_Z Grid_Size_X Grid_Size_Y Grid_Size_Z",
    "x_counter_collection.csv": "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id "
    f"Grid_Size Kernel_Id Kernel_Name Workgroup_Size {RESOURCES} Counter_Name Counter_Value "
    "Start_Timestamp End_Timestamp",
}


@pytest.fixture(scope="module")
def program(softwave_cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("built") / "application"
    softwave_cli("cc", "-O3", HERE / "application.hip", "-lroctx64", "-o", path)
    return path


@pytest.fixture
def tool(softwave_cli, tmp_path):
    return lambda *words, check=True: softwave_cli("run", *words, cwd=tmp_path, check=check)


def check_headers(folder, prefix):
    for name in (name for name in HEADERS if name.startswith(prefix)):
        header = ",".join(f'"{column}"' for column in HEADERS[name].split())
        assert (folder / name).read_text().splitlines()[0] == header


@pytest.mark.compiler
def test_both_tools_write_the_real_layouts(tool, program, tmp_path):
    assert tool("rocprof", "--stats", program, "launches", "3").stdout == "done\n"
    check_headers(tmp_path, "results")
    first, *_, last = rows = rows_of(tmp_path / "results.csv")
    assert first["KernelName"] == "void scale<16>(float*, int) [clone .kd]"
    assert [first[key] for key in ("grd", "wgr", "sgpr", "wave_size")] == [
        *("65536", "256", "128", "32")
    ]
    assert last["lds"] == "4096"
    stats = rows_of(tmp_path / "results.stats.csv")
    assert sorted(row["Calls"] for row in stats) == ["1", "1", "3"]
    total = sum(int(row["EndNs"]) - int(row["BeginNs"]) for row in rows)
    assert sum(int(row["TotalDurationNs"]) for row in stats) == total

    flags = ["--sys-trace", "--stats", "--pmc", "SQ_WAVES", "FETCH_SIZE", "-d", "out", "-o", "x"]
    tool("rocprofv3", *flags, "--kernel-include-regex", "<16>", "--", program)
    check_headers(tmp_path / "out", "x_")
    rows = rows_of(tmp_path / "out" / "x_counter_collection.csv")
    values = {row["Counter_Name"]: row["Counter_Value"] for row in rows}
    assert (len(rows), values) == (2, {"SQ_WAVES": "2048.000000", "FETCH_SIZE": "4096.000000"})
    copies = rows_of(tmp_path / "out" / "x_memory_copy_trace.csv")
    assert [row["Direction"][12:] for row in copies] == ["HOST_TO_DEVICE", "DEVICE_TO_HOST"]

    text = "\ufeff# by Notepad\r\npmc : Wavefronts, LDSBankConflict\r\nkernel: columns\r\n"
    (tmp_path / "my input.txt").write_text(text, "utf-8")
    tool("rocprof", "-i", "my input.txt", program)
    (row,) = rows_of(tmp_path / "my input.csv")
    assert (float(row["Wavefronts"]), float(row["LDSBankConflict"])) == (1, 100 * 31 / 32)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rocprofv3", "--pmc", "SQ_WAVE", "--"], "no counter 'SQ_WAVE' (did you mean SQ_WAVES?)"),
        (["rocprof", "-i", "input.txt"], "no counter 'MemUnitStalled'"),
        (["rocprof", "-i", "absent.txt"], "cannot read absent.txt"),
        (["rocprofv3", "--att", "--"], "--att"),
        (["rocprofv3", "--"], "say what to collect"),
    ],
)
def test_what_is_unknown_is_refused_by_name_before_the_run(tool, tmp_path, words, message):
    (tmp_path / "input.txt").write_text("pmc: SQ_WAVES MemUnitStalled\n")
    result = tool(*words, "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.compiler
def test_registers_and_scratch_are_those_that_a_card_showed(tool, tmp_path):
    """The figures are from rocprof on a Radeon 8060S, in datawhalechina/hello-rocm."""
    (tmp_path / "t.cpp").write_text(f"""
        #include "{HERE.parent.parent}/benchmarks/calibration/kernels/in_place.hip"
        int main() {{
          float* values;
          if (hipMalloc(&values, 4096)) return 1;
          heavy<<<4, 256>>>(values, 1024);
          light<<<4, 256>>>(values, 1024);
          return hipDeviceSynchronize();
        }}""")
    tool("sh", "-c", "hipcc t.cpp -o t && rocprof --stats ./t")
    rows = rows_of(tmp_path / "results.csv")
    found = {(row["KernelName"][:5], row["arch_vgpr"], row["scr"]) for row in rows}
    assert found == {("light", "8", "0"), ("heavy", "72", "144")}
