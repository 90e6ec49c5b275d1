"""replay, driven by an unpatched gdb. CORETRAIL_GDB names another than gdb-multiarch."""
import functools
import os
import random
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from pictures import NESTED
from test_firmware import SYSTICK, TASKS, Firmware, switch
from tracegen import perfdata, riscv
from tracegen.code import link
from tracegen.elf import Elf
from tracegen.emulate import run_program
from tracegen.etm3 import ASYNC, EXCEPTION_EXIT, branch, isync, ptm_atoms
from tracegen.perffile import PerfFile
from tracegen.snapshot import Dump, write_snapshot
from tracegen.unit import Unit

SOURCE = Path(__file__).parent.parent / "programs" / "debugged.c"
CLANG = "clang-19 -fuse-ld=lld -nostdlib -ffreestanding -static -Wl,--build-id"
RISCV = " ".join(riscv.COMPILE) + " -static -fno-ipa-ra -Wl,--build-id=none"
# The compiler, the emulator, and the encoder or the core with its protocol. With -g0 there is no CFI.
FIRMWARE = {
    "rv32": (f"{RISCV} -march=rv32imac -mabi=ilp32", "riscv32", "etrace-esp32c6"),
    "rv64": (RISCV, "riscv64", "ntrace-returns"),
    "rv64 without CFI": (f"{RISCV} -g0", "riscv64", "etrace"),
    "cortex-m4": (f"{CLANG} -g --target=thumbv7em-none-eabihf", "arm", "cortex-m4 etmv3"),
    "cortex-m7 without CFI": (f"{CLANG} --target=thumbv7em-none-eabi", "arm", "cortex-m7 etmv4"),
    "cortex-a9": (f"{CLANG} -g --target=armv7a-none-eabihf -mthumb", "arm", "cortex-a9 ptm"),
    "cortex-a53": (f"{CLANG} -g --target=aarch64-none-elf", "aarch64", "cortex-a53 etmv4"),
}


@pytest.fixture
def gdb(coretrail):
    def run(program, arguments, *commands):
        server = shlex.join(map(str, [coretrail.path, *arguments]))
        lines = ["set remotetimeout 600", "set width 0", *["set sysroot /absent"] * (not program),
                 f"target remote | {server}", "echo connected\\n",
                 *commands, "echo \\n"]
        output = subprocess.run([os.environ.get("CORETRAIL_GDB", "gdb-multiarch"), "-nx", "-batch",
                                 *[program] * bool(program), *(f"-ex={line}" for line in lines)],
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600,
                                env=coretrail.environment, check=True).stdout
        assert "Invalid remote reply" not in output and "coretrail: error" not in output, output
        return output.split("connected\n")[1]
    return run


class Board(NamedTuple):
    program: Path
    arguments: list
    truth: list  # each address that ran, with the names of the functions on the stack


def stacks_by_emulator(emulator, program):
    """From QEMU's own log. The program has no tail calls."""
    log = subprocess.run([f"qemu-{emulator}", "-singlestep", "-d", "exec,nochain", program],
                         stderr=subprocess.PIPE, text=True).stderr
    starts = {Elf(program).symbols()[name] & ~1: name for name in ("_start", "main", "descend", "ratio")}
    frames, before = [], 0
    for address in (int(text, 16) for text in re.findall(r"\[\w+/(\w+)/", log)):
        if address in starts:
            frames.append((starts[address], before))
        elif address - frames[-1][1] in (2, 4) and not 0 < address - before <= 4:
            frames.pop()
        before = address
        yield address, [name for name, _ in reversed(frames)]


@pytest.fixture(scope="module")
def board(build, tmp_path_factory, record):
    @functools.cache
    def make(name, /, **changes):
        compiler, emulator, unit = FIRMWARE[name]
        program = tmp_path_factory.mktemp("firmware") / "firmware.elf"
        subprocess.run([*compiler.split(), "-O2", "-fno-optimize-sibling-calls", SOURCE, "-o", program],
                       check=True)
        run, trace = run_program(build, program.parent / "run", [program]), program.with_name("trace.bin")
        if unit in riscv.ENCODERS:
            encoder = riscv.ENCODERS[unit].but(**changes)
            arguments = riscv.write_buffer(build, trace, run, encoder).command("replay")
        else:
            core, protocol = unit.split()
            file = PerfFile.read(record(run, shape="thread-etmv4", protocol=protocol).data)
            trace.write_bytes(b"".join(part[48:] for part in file.of_kind(perfdata.AUXTRACE)))
            arguments = ["replay", "-i", trace, "--core", core, "--raw-image", program]
        return Board(program, arguments, list(stacks_by_emulator(emulator, program)))
    return make


def stacks(output):
    return [re.findall(r"^#\d+ +(?:0x\w+ in )?(<signal|\w+)", stack, re.MULTILINE)
            for stack in re.findall(r"^#0 .*\n(?:#[1-9].*\n)*", output, re.MULTILINE)]


def values(output):
    return re.findall(r"^\$\d+ = (.*)", output, re.MULTILINE)


def line_of(text):
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


@pytest.mark.parametrize("name", FIRMWARE)
def test_each_instruction_of_firmware_has_its_stack(gdb, board, name):
    program, arguments, truth = board(name)
    show, steps = ["p/x $pc", "bt"], max(i for i, (_, stack) in enumerate(truth) if "main" in stack)
    output = gdb(program, arguments, "set backtrace past-main", *show, *["stepi", *show] * steps,
                 *["reverse-stepi", *show] * steps)
    seen = [(int(value, 16), stack) for value, stack in zip(values(output), stacks(output), strict=True)]
    assert seen == truth[:steps] + truth[steps::-1]


@pytest.mark.parametrize("name", [name for name in FIRMWARE if "without" not in name])
def test_firmware_by_lines_shows_no_made_up_value(gdb, board, name):
    _, arguments, _ = board(name)
    output = gdb(None, arguments, "continue", "break ratio", "reverse-continue", "delete", "bt",
                 "echo data\\n", "p pointer", "p $sp", "p total", "p result", "info registers", "up",
                 "p local",
                 "p &local", "info args", "down", "finish", "finish", "echo data\\n", "bt",
                 "reverse-finish", "bt", "step", "bt", f"tbreak {line_of('descend(1)')}", "reverse-continue",
                 "next", "bt", "reverse-next", "bt")
    assert stacks(output)[:1] + stacks(output)[-5:] == [
        ["ratio", "descend", "descend", "main"], ["descend", "main"], ["descend", "main"],
        ["descend", "descend", "main"], ["main"], ["main"]], output
    assert re.findall(r"^#0 .*main .*:(\d+)", output, re.MULTILINE) == [
        str(line_of("return title")), str(line_of("descend(1)"))], output
    data = output.split("data\n")[1]
    assert set(values(data)) == {"<unavailable>"}, data
    assert data.count("Cannot determine contents") == 2 and data.count("Cannot access memory") == 2, data
    registers = dict(re.findall(r"^(\w+)  +(.*)", data, re.MULTILINE))
    assert len(registers) > 16 and [name for name, value in registers.items()
                                    if not value.startswith(("<unavailable>", "{T = 0x1}"))] == ["pc"], data
    assert not re.search(r"pointer(@entry)?=0x|0xdead|0xfd[0-9a-f]{6}", output), output


def test_harts_and_traps(gdb, board):
    program, arguments, _ = board("rv32", etrace=False, name="standard", source_bits=1, sources=2,
                                  interrupt_period=23)
    output = gdb(program, arguments, "info threads", "break trap_handler", "continue", "bt", "delete",
                 "finish", "stepi", "bt", "break ratio thread 2", "continue", "thread apply all bt 1")
    assert re.findall(r'^[* ] +\d+ +Thread \d+ "(\w+)"', output, re.MULTILINE) == ["cpu0", "cpu1"], output
    handler, resumed = stacks(output)[:2]
    assert handler == ["trap_handler", "<signal", *resumed] and "main" in resumed, output
    assert stacks(output)[2] == ["ratio"] and 'Thread 2 "cpu1" hit' in output, output


def test_steps_by_lines_pass_over_interrupts(gdb, board):
    commands = ["tbreak main", "continue", *["step"] * 6, *["next"] * 4, *["reverse-next"] * 4]
    calm, busy = (re.findall(r"^(?:0x\w+\t)?(\d+)\t",
                             gdb(None, board("rv64", **changes).arguments, *commands), re.MULTILINE)
                  for changes in ({}, {"interrupt_period": 11}))
    assert busy == calm and len(calm) >= 15


def test_tasks_and_handlers_in_a_snapshot(gdb, coretrail, tmp_path):
    rtos = Firmware(coretrail, tmp_path, TASKS)
    trace = rtos.trace("task_a", "E", branch(rtos["tick"], SYSTICK), "E", EXCEPTION_EXIT, "work_a", "EE",
                       switch(rtos), "task_b", "EEE", switch(rtos), "resume", "EE", "after_a", "E")
    (folder := tmp_path / "snapshot").mkdir()
    write_snapshot(folder, Unit("etmv3"), "Cortex-M4", [0], [Dump(rtos["task_a"] - 1, rtos.code)], trace,
                   "source_data")
    output = gdb(None, ["replay", "-i", folder, "--with-binary", rtos.elf.path], "break *tick",
                 "break *scheduler",
                 *["continue", "bt"] * 4)
    assert stacks(output) == [
        ["tick", "<signal", "work_a", "task_a"], ["scheduler", "yield", "work_a", "task_a"],
        ["scheduler", "yield", "work_b", "task_b"], ["work_a", "task_a"]], output


def test_a32_calls_t32_in_a_plain_image(gdb, tmp_path):
    elf = link(tmp_path / "mixed.elf", "start: blx thumb\nb start\n.thumb\nthumb: nop\nbx lr", "a32", 0x8000,
               {})
    (tmp_path / "rom").write_bytes(elf.data[elf.code()[0].offset:][:elf.code()[0].size])
    trace = ASYNC + isync("ptm", 0x8000) + ptm_atoms("E") + branch(0x8004) + ptm_atoms("E")
    (tmp_path / "trace").write_bytes(trace)
    output = gdb(None, ["replay", "-i", tmp_path / "trace", "--core=cortex-a9",
                        f"--raw-image={tmp_path}/rom@0x8000"],
                 "x/i $pc", "stepi", "x/i $pc", "bt", "finish", "x/i $pc")
    assert re.findall(r"^=> (\w+):\t(\w+)", output, re.MULTILINE) == [
        ("0x8000", "blx"), ("0x8008", "nop"), ("0x8004", "b")], output
    assert "#1  0x00008004" in output


@pytest.mark.parametrize("flags", ["-O0", "-O2 -gz -gdwarf-4"])
def test_gdb_goes_back_to_a_breakpoint(gdb, cross_compile, run_emulated, record, flags):
    program = cross_compile(NESTED, *flags.split(), "-fno-optimize-sibling-calls")
    output = gdb(program, record(run_emulated(program)).command("replay"), "continue", "break recurse",
                 "reverse-continue", "bt", "p $sp", "p $x29", "delete", "break seldom", "reverse-continue",
                 "bt",
                 "p value", "delete", "finish", "bt", "reverse-finish", "bt", "tbreak outer", "continue",
                 "next",
                 "next", "bt", "tbreak spin", "reverse-continue", "bt", "reverse-continue")
    assert stacks(output) == [["recurse"] * 6 + ["outer", "main"], ["seldom", "choose", "outer", "main"],
                              ["choose", "outer", "main"], ["outer", "main"], ["outer", "main"],
                              ["spin", "outer", "main"]], output
    assert len(re.findall("No more reverse-execution history|end of recorded history", output)) == 2
    assert values(output) == ["<unavailable>"] * 3 and "0xdead" not in output


def test_split_dwarf_shows_no_made_up_value(gdb, cross_compile, run_emulated, record):
    program = cross_compile(SOURCE, "-gsplit-dwarf", "-D_start=unused_start")
    output = gdb(program, record(run_emulated(program)).command("replay"),
                 f"break debugged.c:{line_of('*pointer;')}", "continue", "bt", "finish", "finish", "next")
    assert stacks(output)[0][:5] == ["ratio", *["descend"] * 3, "main"] and "return total;" in output, output
    assert "0xdead" not in output and "Value returned is" not in output, output


def test_steps_into_a_library_and_out(gdb, cross_compile, run_emulated, record, tmp_path):
    """The first call is bound lazily."""
    library = cross_compile(SOURCE, "-shared", "-fPIC", "-Dmain=unused", "-D_start=unused_start")
    (source := tmp_path / "caller.c").write_text(
        "int unused(void);\nint main(void) {\nunused();\nunused();\nreturn 0;\n}\n")
    program = cross_compile(source, "-O0", str(library), "-Wl,-z,lazy")
    moves = {"step": 3, "reverse-finish": 3, "next": 4, "step ": 4, "reverse-step": 4, "reverse-next": 3}
    output = gdb(program, record(run_emulated(program)).command("replay"), "break main", "continue",
                 *(line for move in moves for line in (move, "bt")))
    assert stacks(output) == [["unused"] * (move.strip() == "step") + ["main"] for move in moves], output
    assert re.findall(r"^#.* main .*:(\d+)", output, re.MULTILINE) == list(map(str, moves.values())), output


def test_stacks_are_the_emulators(gdb, captured, workload):
    capture = captured()
    samples = [sample for sample in capture.samples() if sample.returns]
    ran = {sample.ip: 0 for sample in samples}
    for (_, start, end), count in capture.blocks().items():
        for address in ran:
            ran[address] += count * (start <= address < end)
    chosen = sorted(samples, key=lambda sample: ran[sample.ip])[:4]
    show = ["reverse-continue", 'echo stack\\n', "frame apply all -q p/x $pc"]
    output = gdb(workload, capture.command("replay"), "set backtrace past-main",
                 *(line for sample in chosen
                   for line in ["delete", "continue", f"break *{sample.ip}", *show * ran[sample.ip]]))
    seen = [list(dict.fromkeys(values(part))) for part in output.split("stack\n")[1:]]
    for sample in chosen:
        assert list(dict.fromkeys(map(hex, [sample.ip, *sample.returns]))) in seen


def test_threads_of_the_chosen_process(gdb, captured, workload):
    capture = captured("system-wide")
    threads = sorted(capture.instructions())
    output = gdb(workload, capture.command("replay", "--pid", threads[1]), "info threads", "break jump_out",
                 "continue", "bt", "continue", "bt", "reverse-continue", "bt")
    assert sorted(map(int, re.findall(r'^[* ] +\d+ +Thread (\d+) "', output, re.MULTILINE))) == threads[1:]
    assert [stack[:2] for stack in stacks(output)] == [["jump_out", "work"]] * 3


def test_it_starts_after_the_last_exec(gdb, assemble):
    capture = assemble((SOURCE.parent.parent / "traces/binaries/exec-while-idle.trace").read_text())
    assert stacks(gdb(None, capture.command("replay"), "bt", "continue", "bt")) == [["main"], ["work"]]


def test_no_breakpoint_is_missed_where_threads_take_turns(gdb, board):
    program, arguments, truth = board("rv64", source_bits=1, sources=2, timestamps=True, interrupt_period=5)
    handler = Elf(program).symbols()["trap_handler"]
    chosen = {address for address, stack in truth if stack[0] == "descend"}
    counted = [line for number, address in enumerate([*chosen, handler, handler + 4], 1)
               for line in (f"break *{address}", f"ignore {number} 1000")]
    output = gdb(None, arguments, *counted, "continue", "info breakpoints", "echo back\\n",
                 "reverse-continue",
                 "info breakpoints")
    ran = [sum(address == each for each, _ in truth) for address in chosen]
    hits = [list(map(int, re.findall(r"already hit (\d+)", part))) for part in output.split("back\n")]
    assert [part[:-2] for part in hits] == [[2 * count for count in ran],
                                            [4 * count for count in ran]], output


def test_within_keeps_only_those_calls(gdb, board):
    _, arguments, truth = board("rv64")
    inside = [(address, stack) for address, stack in truth if "ratio" in stack]
    output = gdb(None, [*arguments, "--within=ratio"], "set backtrace past-main",
                 *["p/x $pc", "bt", "stepi"] * len(inside))
    assert [(int(value, 16), stack) for value, stack in zip(values(output), stacks(output))] == inside


def test_a_client_that_reads_no_description_has_the_usual_registers(coretrail, captured):
    first, second = coretrail(*captured().command("script", "--itrace=i1i", "-F", "ip")).stdout.split()[:2]
    output = coretrail(*captured().command("replay"), input="$?#00$g#00$s#00$g#00").stdout
    stop, before, _, after = re.findall(r"\$([^#]*)#", output)
    assert re.fullmatch("T05thread:[0-9a-f]+;", stop)
    assert [before, after] == ["xx" * 8 * 32 + int(pc, 16).to_bytes(8, "little").hex()
                               for pc in (first, second)]


def test_any_requests_are_survived(coretrail, captured):
    chance = random.Random(2)
    heads = """? g m Z0, z0, Hg Hc T s c bs bc b X qXfer:threads:read:: qXfer:libraries:read:: qOffsets
               vCont;r vCont;s: vFile:open: vFile:pread:1,""".split()
    tails = ["", "0", "-1", "ffffffffffffffff", "5500000b30", ",", ";", "\0", "x" * 5000]
    requests = [chance.choice(heads) + ",".join(chance.choices(tails, k=chance.randrange(3)))
                for _ in range(1000)]
    output = coretrail(*captured().command("replay"),
                       input="".join(f"${text}#00" for text in requests) + "$m")
    assert len(re.findall(r"\+\$[^#$]*#[0-9a-f]{2}", output.stdout)) == len(requests)


def test_symbol_files_are_temporary(coretrail, board, tmp_path):
    run = functools.partial(coretrail, *board("rv64").arguments, input="$qXfer:libraries:read::0,fff#00")
    assert f"{tmp_path}/coretrail-" in run(env={"TMPDIR": str(tmp_path)}).stdout
    assert not list(tmp_path.iterdir())
    assert "in $TMPDIR: No such file" in run(env={"TMPDIR": str(tmp_path / "absent")}, status=1).stderr


def test_a_failed_connection_is_an_error(coretrail, board, tmp_path):
    arguments, folder = board("rv64").arguments, os.open(tmp_path, os.O_RDONLY)
    assert "Is a directory" in coretrail(*arguments, stdin=folder, status=1).stderr
    os.close(folder)
    with open("/dev/full", "w") as full:
        assert "No space left" in coretrail(*arguments, input="$g#67", stdout=full, status=1).stderr
