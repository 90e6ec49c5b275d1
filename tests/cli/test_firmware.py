"""Bare-metal trace: tasks, halts, what a buffer holds, images, coverage and source paths."""
import json
import re
import shlex

import pytest
from tracegen import frames
from tracegen.code import link
from tracegen.etm3 import ASYNC, DEBUG_EXIT, EXCEPTION_EXIT, branch, isync, p_headers
from tracegen.snapshot import Dump, write_snapshot
from tracegen.unit import Unit

SVCALL, SYSTICK, DEBUG_HALT = 11, 15, 1
BASE = 0x8000
TASKS = """
    function task_a
        bl work_a
        b task_a
    function work_a
        bl yield
        bx lr
    function task_b
        bl work_b
        b task_b
    function work_b
        bl yield
        nop
        bx lr
    function yield
        svc #0
        nop
        bx lr
    function scheduler
        nop
        bx lr
    function tick
        bx lr
    """
# Where calls return to. Labels there would be symbols of their own.
RETURNS = {"back_a": ("task_a", 4), "after_a": ("work_a", 4), "back_b": ("task_b", 4),
           "after_b": ("work_b", 4), "resume": ("yield", 2)}


class Firmware:
    def __init__(self, coretrail, folder, source):
        self.coretrail, self.folder = coretrail, folder
        self.elf = link(folder / "firmware.elf", source, "t32", BASE, {})
        self.code = self.elf.data[self.elf.code()[0].offset:][:self.elf.code()[0].size]

    def __getitem__(self, label):
        function, offset = RETURNS.get(label, (label, 0))
        return self.elf.symbols()[function] + offset | 1

    def trace(self, start, *steps):
        """A step is atoms, a label that is branched to, or packets."""
        return ASYNC + isync("etmv3", self[start]) + b"".join(
            step if isinstance(step, bytes) else p_headers(step) if step.isupper() else branch(self[step])
            for step in steps)

    def command(self, *words, core="cortex-m4", image=None):
        """For the trace that ran last."""
        return [*words, "-i", self.folder / "trace.bin", *["--core", core] * bool(core),
                "--raw-image", image or self.elf.path]

    def run(self, trace, *words, core="cortex-m4", image=None, **options):
        (self.folder / "trace.bin").write_bytes(trace)
        return self.coretrail(*self.command(*words, core=core, image=image), **options)

    def stacks(self, trace, *arguments, **options):
        lines = self.run(trace, "export", "--format=folded", *arguments, **options).stdout.splitlines()
        assert all(line.startswith("cpu0;") for line in lines)
        return {stack.removeprefix("cpu0;"): int(count) for stack, count in map(str.split, lines)}

    def instructions(self, trace, *options, **others):
        return json.loads(self.run(trace, "stat", "--json", *options, **others).stdout)["instructions"]


@pytest.fixture
def rtos(coretrail, tmp_path):
    return Firmware(coretrail, tmp_path, TASKS)


def switch(rtos):
    return branch(rtos["scheduler"], SVCALL) + p_headers("EE") + EXCEPTION_EXIT


def test_tasks_that_resume_at_one_address_keep_their_stacks(rtos):
    trace = rtos.trace("task_a", "EEE", switch(rtos), "task_b", "EEE", switch(rtos),
                       "resume", "EE", "after_a", "E", "back_a", "EEEE", switch(rtos),
                       "resume", "EE", "after_b", "EE", "back_b", "E")
    assert rtos.stacks(trace) == {
        "task_a": 3, "task_a;work_a": 3, "task_a;work_a;yield": 4, "task_a;work_a;yield;scheduler": 4,
        "task_b": 2, "task_b;work_b": 3, "task_b;work_b;yield": 3, "task_b;work_b;yield;scheduler": 2}


def test_a_task_from_before_the_trace_is_not_charged_to_another(rtos):
    trace = rtos.trace("task_a", "EEE", switch(rtos), "resume", "EE", "after_b", "EE", "back_b", "E")
    assert rtos.stacks(trace) == {"task_a": 1, "task_a;work_a": 1, "task_a;work_a;yield": 1, "yield": 2,
                                  "task_a;work_a;yield;scheduler": 2, "work_b": 2, "task_b": 1}


def test_tasks_that_cannot_be_told_apart_get_only_the_frames_that_they_share(rtos):
    trace = rtos.trace("task_a", "EEE", switch(rtos), "task_b", "EEE", switch(rtos), "resume", "E")
    assert rtos.stacks(trace)["yield"] == 1


def test_a_switch_by_an_ordinary_return(rtos):
    trace = rtos.trace("task_a", "EEEEE", "after_b", "E")
    assert rtos.stacks(trace)["work_b"] == 1


def test_a_thunk_that_returns_to_a_function_starts_no_task(rtos):
    trace = rtos.trace("task_a", "EEEEE", "work_b", "E")
    assert rtos.stacks(trace)["task_a;work_a;work_b"] == 1


def test_a_chained_handler_is_not_called_by_the_one_before(rtos):
    trace = rtos.trace("task_a", "E", branch(rtos["tick"], SYSTICK), "E", EXCEPTION_EXIT, switch(rtos),
                       "work_a", "E")
    assert rtos.stacks(trace) == {"task_a": 1, "task_a;work_a": 1, "task_a;work_a;tick": 1,
                                  "task_a;work_a;scheduler": 2}


@pytest.mark.parametrize("place, stack", [("work_a", "task_a;work_a"), ("after_b", "work_b")])
def test_a_debug_halt_calls_nothing(rtos, place, stack):
    trace = rtos.trace("task_a", "EE", branch(1, DEBUG_HALT, cancels=True),
                       isync("etmv3", rtos[place], DEBUG_EXIT), "E")
    assert rtos.stacks(trace, core="cortex-r5") == {"task_a": 1, stack: 1}


def serial(rtos):
    """As SWO has it: short frames of an ITM as ID 1 and of the ETM as ID 2, with 60 instructions."""
    trace = rtos.trace("tick", *["E", "tick"] * 60)
    return b"".join(frames.frame([(1, b"\x17\x18\x02\x00\x08")]) + frames.frame([(2, trace[at:at + 7])])
                    for at in range(0, len(trace), 7))


@pytest.mark.parametrize("framing", [[], ["--raw-framing=frames"], ["--raw-framing=tpiu"]])
@pytest.mark.parametrize("missed", [0, 5, 6])
def test_swo_may_start_anywhere_and_carry_an_itm(rtos, framing, missed):
    assert rtos.instructions(serial(rtos)[missed:], "--strict", *framing) == 60


@pytest.mark.parametrize("wrong", ["--raw-registers=ETMTRACEIDR=7", "--raw-framing=raw"])
def test_a_wrong_guess_is_told_what_the_buffer_holds(rtos, wrong):
    result = rtos.run(serial(rtos), "stat", wrong, status=None)
    assert "--raw-framing frames, with trace ID 0x1 (no sync point), 0x2\n" in result.stderr


def test_unframed_trace_is_told_from_frames(rtos):
    trace = rtos.trace("tick", *["E", "tick"] * 60)
    assert rtos.instructions(trace) == 60
    assert "may need --raw-framing raw" in rtos.run(trace, "stat", "--raw-framing=frames", status=None).stderr


def test_one_of_several_units_must_be_chosen(rtos):
    buffer = frames.frame([(2, rtos.trace("tick", "E")), (3, rtos.trace("scheduler", "EE"))])
    assert "trace ID 0x2, 0x3; add the unit's ETMTRACEIDR" in rtos.run(buffer, "stat", status=None).stderr
    assert rtos.instructions(buffer, "--raw-registers=ETMTRACEIDR=3") == 2


def test_registers_from_a_file(rtos, tmp_path):
    trace, file = rtos.trace("scheduler", "EE"), tmp_path / "registers"
    file.write_text("[regs]\r\nETMCR(id:0x0) = 0x1000\r\netmidr: 0x4114f250 ; ID\nETMSR=what\nETMCCER 0\n")
    options = ["stat", "--json", "--raw-protocol=etmv3", "--raw-register-file", file]
    assert json.loads(rtos.run(trace, *options, core=None).stdout)["cycles"] == 2
    assert json.loads(rtos.run(trace, *options, "--raw-registers=ETMCR=0", core=None).stdout)["cycles"] == 0
    file.write_text("\nETMCR=c40\n")
    assert "registers:2: expected" in rtos.run(trace, *options, core=None, status=1).stderr


def test_an_unknown_core_is_told_the_known_ones(rtos):
    assert "cortex-r5" in rtos.run(b"", "stat", core="z80", status=None).stderr


def test_a_plain_image_needs_its_address(rtos, tmp_path):
    (tmp_path / "flash.bin").write_bytes(rtos.code)
    trace = rtos.trace("task_a", "EEE")
    assert rtos.instructions(trace, image=f"{tmp_path}/flash.bin@{BASE:#x}") == 3
    assert "PATH@ADDRESS" in rtos.run(trace, "stat", image=tmp_path / "flash.bin", status=1).stderr


def snapshot(rtos, dump):
    folder = rtos.folder / "snapshot"
    folder.mkdir()
    write_snapshot(folder, Unit("etmv3"), "Cortex-M4", [0], [Dump(BASE, dump)],
                   rtos.trace("task_a", "EE"), "source_data")
    return folder


@pytest.mark.parametrize("place", ["firmware.elf", "snapshot/Firmware.AXF", "as its dump"])
def test_a_snapshot_finds_its_elf_file_and_an_archive_keeps_it(rtos, coretrail, tmp_path, place):
    folder = snapshot(rtos, rtos.elf.data if place == "as its dump" else rtos.code)
    rtos.elf.path.rename(tmp_path / place)
    link(tmp_path / "another.elf", "function other\n nop\n nop\n bx lr", "t32", BASE, {})
    (tmp_path / "log.out").write_text("no ELF file")
    coretrail("archive", "--strict", "-i", folder, "-o", tmp_path / "archive.tar")
    for capture in folder, tmp_path / "archive.tar":
        result = coretrail("export", "--format=folded", "--strict", "-i", capture)
        assert "task_a;work_a 1" in result.stdout and not result.stderr
        assert not re.search("another|log.out", coretrail("info", "-i", capture).stdout)
        (tmp_path / place).unlink(missing_ok=True)


@pytest.mark.parametrize("is_given", [False, True])
def test_an_elf_file_adds_code_only_if_it_is_given(rtos, coretrail, is_given):
    result = coretrail("stat", "--json", "-i", snapshot(rtos, rtos.code[:4]),
                       *["--with-binary", rtos.elf.path] * is_given)
    assert json.loads(result.stdout)["instructions"] == 1 + is_given


def test_an_elf_file_of_another_build_is_not_used(rtos, coretrail):
    result = coretrail("export", "--format=folded", "-i", snapshot(rtos, rtos.code[:-2] + bytes(2)),
                       "--with-binary", rtos.elf.path)
    assert "task_a" not in result.stdout and "differs from the memory" in result.stderr


@pytest.mark.parametrize("command", [
    "script", "script --itrace=i1i --comms=cpu0", "report", "report --itrace=i1i",
    "export --format=folded --itrace=i1ig", "export --format=chrome", "export --format=perfetto"])
def test_the_thread_has_the_cores_name(rtos, command):
    output = rtos.run(rtos.trace("task_a", "EE", b"\x02\x02"), *command.split()).stdout
    assert "cpu0" in output and ":-1" not in output and "unknown thread" not in output


def test_the_ends_of_the_trace_are_not_in_code_at_0(rtos, tmp_path):
    output = rtos.run(rtos.trace("task_a", "E", b"\x02\x02"), "script", "--itrace=b", "-F", "ip,addr,sym",
                      "--raw-image", f"{rtos.elf.path}@{(1 << 64) - BASE:#x}").stdout
    assert [line.split() for line in output.splitlines()] == [
        ["0", "[unknown]", "=>", "8000", "task_a"], ["8000", "task_a", "=>", "0", "[unknown]"]]


def test_the_command_for_a_slow_call_describes_the_buffer(rtos, coretrail, tmp_path):
    trace = frames.frame([(2, rtos.trace("tick", "E")), (3, rtos.trace("work_a", "EEEE", "after_a", "E"))])
    output = rtos.run(trace, "calls", "-S", "yield", "--raw-registers=ETMTRACEIDR=3").stdout
    coretrail(*shlex.split(output.splitlines()[-1])[1:], cwd=tmp_path)
    assert '"name":"yield"' in (tmp_path / "call.json").read_text()


def test_no_advice_is_about_linux(rtos):
    faulty = rtos.trace("scheduler", "EN", "tick", "E", branch(0x100001), "E", b"\x02\x02")
    said = "".join(rtos.run(trace, *command, status=None).stderr for trace, *command in [
        (faulty, "stat"), (b"", "stat"), (ASYNC, "stat"), (faulty, "script", "--time=1,2"),
        *((faulty, "export", "--format=folded", f"--weight={weight}") for weight in ("time", "cycles"))])
    assert "disagree" in said and "--raw-image" in said and "turn them on" in said
    assert not any(word in said for word in ("perf ", "cs_etm", "kernel", "kcore"))


CHOICE = """
    .file 1 "{path}"
    function choose
        .loc 1 10
        cmp r0, #0
        .loc 1 11
        ite eq
        moveq r0, #1
        .loc 1 13
        movne r0, #2
        .loc 1 14
        bx lr
    """


def coverage(coretrail, tmp_path, path, atoms, *options):
    firmware = Firmware(coretrail, tmp_path, CHOICE.format(path=path.replace("\\", "\\\\")))
    trace = firmware.trace("choose", *(step for run in atoms for step in (run, "choose")))
    return firmware.run(trace, "export", "--format=lcov", *options).stdout.splitlines()


@pytest.mark.parametrize("then, otherwise", [(0, 3), (2, 1)])
def test_a_line_that_failed_its_condition_is_not_covered(coretrail, tmp_path, then, otherwise):
    lines = coverage(coretrail, tmp_path, "/src/a.c", ["EEENE"] * then + ["EENEE"] * otherwise)
    assert [line for line in lines if line.startswith("DA:")] == [
        "DA:10,3", f"DA:11,{then}", f"DA:13,{otherwise}", "DA:14,3"]


@pytest.mark.parametrize("path, maps, mapped", [
    ("/build/src/a.c", ["/build/s=/wrong", "/build/=/home/me"], "/home/me/src/a.c"),
    ("/build/src/a.c", ["/build="], "src/a.c"),
    ("/build/src/a.c", ["/BUILD=/wrong"], "/build/src/a.c"),
    ("C:\\Work\\src\\a.c", [], "C:/Work/src/a.c"),
    ("C:\\Work\\src\\a.c", ["c:\\work=/home/me/"], "/home/me/src/a.c"),
])
def test_source_paths_are_mapped(coretrail, tmp_path, path, maps, mapped):
    assert f"SF:{mapped}" in coverage(coretrail, tmp_path, path, ["EEENE"],
                                      *(f"--source-map={text}" for text in maps))
