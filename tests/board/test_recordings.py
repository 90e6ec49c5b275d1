"""What coretrail finds in recordings by Linux and perf is what ran. `make board` makes them."""
import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from board.recordings import RECORDINGS
from tracegen.capture import Capture, branch_counts
from tracegen.perfdata import AUX
from tracegen.perffile import PerfFile

ROOT = Path(__file__).resolve().parents[2]
BOARD = Path(os.environ.get("CORETRAIL_BUILD", ROOT / "build")) / "board"
MADE = [each for each in RECORDINGS if (BOARD / each.folder).exists()]
pytestmark = pytest.mark.skipif(not MADE, reason="needs the recordings of make board")

OVERWRITTEN = ["snapshot", "overrun"]
UNDETERMINED = ["jit", "jit-monotonic"]  # nothing says when their code changed
APART = [*OVERWRITTEN, *UNDETERMINED, "vmlinux", "aux-sample", "inside-namespace"]


def on(*names, but=None):
    """Runs a test on each such recording that has been made, of either generation."""
    chosen = [each.folder for each in MADE if (each.name not in but if but else each.name in names)]
    absent = pytest.param(None, marks=pytest.mark.skip(reason="needs more of make board's recordings"))
    return pytest.mark.parametrize("board", chosen or [absent], indirect=True)


class Recorded(Capture):
    def archives(self):
        """There are several after --switch-output, which may end a file before the sink is emptied."""
        found = sorted(self.folder.glob("capture*.tar"))
        if len(found) > 1:
            found = [archive for archive in found
                     if PerfFile.read(self.folder / f"perf.data{Path(archive.stem).suffix}").of_kind(AUX)]
        assert found
        return found

    def totals(self, coretrail, *options):
        each = [json.loads(coretrail("stat", "--json", "-i", archive, *options).stdout)
                for archive in self.archives()]
        return {name: sum(totals[name] for totals in each)
                for name in ("instructions", "cycles", "gaps", "undecoded_bytes")}

    def found_edges(self, coretrail, *options):
        command = ["script", "--itrace=b", "-F", "tid,flags,ip,addr", *options]
        outputs = (coretrail(*command, "-i", archive).stdout for archive in self.archives())
        return sum(map(taken_branches, outputs), Counter())


def taken_branches(output):
    """The truth has the return from an exception, but not its entry."""
    edges = Counter()
    for line, count in Counter(output.splitlines()).items():
        tid, *words = line.split()
        if "=>" in words and not {"int", "syscall"} & set(words):
            edges.update(dict.fromkeys(branch_counts([" ".join([tid, *words[-3:]])]), count))
    return edges


@pytest.fixture
def board(request):
    folder = BOARD / request.param
    assert not (folder / "dropped").exists(), "Linux dropped trace in every attempt"
    return Recorded(folder, folder)


@on(but=APART)
def test_totals(board, coretrail):
    totals = board.totals(coretrail, "--strict")
    assert totals["instructions"] == sum(board.instructions().values()) > 10_000
    assert totals["cycles"] == board.cycles()
    assert totals["gaps"] == totals["undecoded_bytes"] == 0


@on(but=APART)
def test_instructions_of_each_thread(board, coretrail):
    found = Counter()
    for archive in board.archives():
        report = coretrail("report", "--stdio", "--sort=pid", "--show-total-period", "-i", archive).stdout
        for count, tid in re.findall(r"^ +[\d.]+% +(\d+) +(\d+):", report, re.MULTILINE):
            found[int(tid)] += int(count)
    assert found == board.instructions()


@on(but=APART)
def test_edges(board, coretrail):
    assert board.found_edges(coretrail) == board.edges()


@on("default")
def test_perf_finds_the_true_edges(board, perf, tmp_path):
    """This checks the board's model. For a vdso without a build ID, perf would take the host's."""
    shutil.unpack_archive(board.folder / "capture.tar", tmp_path)
    if (tmp_path / "[vdso]").exists():
        (tmp_path / "[vdso]").rename(tmp_path / "vdso")
        (tmp_path / "perf.data").write_bytes(board.data.read_bytes().replace(b"[vdso]", b"./vdso"))
    output = perf("--buildid-dir", tmp_path, "script", "--itrace=b", "-F", "tid,flags,ip,addr",
                  "-i", "perf.data", cwd=tmp_path).stdout
    found, truth = taken_branches(output), board.edges()
    # perf loses a branch that is taken just before an exception.
    assert not found - truth and (truth - found).total() < truth.total() / 1000


@on("default", "per-thread", "system-wide", "kernel")
def test_main_recordings_are_not_trivial(board):
    assert sum(board.instructions().values()) > 100_000
    assert (board.folder / "status").read_text() == "0\n"


@on("kernel")
def test_the_workload_does_everything(board, coretrail):
    [archive] = board.archives()
    report = coretrail("report", "--stdio", "--sort=dso,symbol", "-i", archive).stdout
    for name in ["[vdso]", "libfirst.so", "libsecond.so", "workload", "v9fs_statfs", "on_signal",
                 "do_page_fault", "arm64_force_sig_fault", "gic_handle_irq", "migrate"]:
        assert name in report


@on(*OVERWRITTEN)
def test_what_is_left_of_a_full_buffer_ran(board, coretrail):
    found = board.found_edges(coretrail)
    assert found and found < board.edges()


@on("snapshot", "crash")
def test_the_trace_ends_at_the_fault(board, coretrail):
    output = coretrail("script", "--itrace=i1i", "-F", "ip,sym", "-i", *board.archives()).stdout
    assert output.splitlines()[-1].split()[-1] == "crash"


@on("snapshot", "crash", "kernel")
def test_last_shows_the_segmentation_fault(board, coretrail):
    heading, *lines = coretrail("last", "-i", *board.archives()).stdout.split("\n\n")[0].splitlines()
    assert re.fullmatch(r"Thread \d+ \(app\) ends in a fault: data fault at 0x\w+ in crash", heading)
    stack = lines.index("  Stack:")
    assert lines[stack - 1].split()[:3] == ["exception:", "data", "fault"]
    source = (ROOT / "tools/board/programs/app.c").read_text().splitlines()
    number = int(re.fullmatch(r" +#0 +crash +app.c:(\d+)", lines[stack + 1])[1])
    assert "*nowhere = 1;" in source[number - 1]


@on("overrun")
def test_an_overrun_is_reported(board, coretrail):
    coretrail("stat", "--strict", "-i", *board.archives(), status=1)


@on(*UNDETERMINED)
def test_changing_code_is_right_or_a_gap(board, coretrail):
    found = board.found_edges(coretrail)
    assert not found - board.edges()
    assert found == board.edges() or board.totals(coretrail)["gaps"]


@on("jit")
def test_code_that_perf_injected_is_right_or_a_gap(board, coretrail):
    output = coretrail("script", "--itrace=b", "-F", "tid,flags,ip,addr", "-i",
                       board.folder / "injected.tar").stdout
    assert not taken_branches(output) - board.edges()


@on("inside-namespace")
def test_threads_have_their_numbers_in_the_namespace(board, coretrail):
    """The truth has the numbers outside it, which are in the same order."""
    found, truth = board.found_edges(coretrail), board.edges()
    shift = min(truth)[0] - min(found)[0]
    assert {(tid + shift, *edge): count for (tid, *edge), count in found.items()} == truth


@on("vmlinux")
def test_a_vmlinux_alone_gives_most_of_the_kernel_and_reports_the_rest(board, coretrail):
    if not (BOARD / "parts" / "vmlinux").exists():
        pytest.skip("needs make board BOARD_FLAGS=--vmlinux")
    options = ["--vmlinux", BOARD / "parts" / "vmlinux"]
    found, truth = board.found_edges(coretrail, *options), board.edges()
    in_kernel = [sum(count for (_, source, _), count in edges.items() if source >> 63)
                 for edges in (found & truth, truth)]
    assert in_kernel[0] > in_kernel[1] * 0.95 and not found - truth
    assert found == truth or board.totals(coretrail, *options)["gaps"]


@on("sampled", "paused")
def test_branch_history_leads_up_to_each_sample(board, coretrail):
    """The board's timestamps count perf's clock, though its CPUs have no way to say so."""
    output = coretrail("script", "--itrace=L16", "-F", "tid,ip,brstack", "-i", *board.archives()).stdout
    edges, blocks, checked = board.edges(), board.blocks(), 0
    for tid, ip, *stack in map(str.split, output.splitlines()):
        branches = [(int(tid), *(int(address, 16) for address in entry.split("/")[:2])) for entry in stack]
        taken = [branch for branch in branches if branch in edges]
        if taken and taken[0] == branches[0] and not int(ip, 16) >> 63:
            reached = branches[0][2]
            while reached < int(ip, 16):
                reached = max(end for thread, start, end in blocks if (thread, start) == (int(tid), reached))
            assert branches[0][2] <= int(ip, 16) <= reached
            checked += 1
    assert checked >= 4


@on("sampled")
def test_call_chains_on_samples_return_to_calls_that_ran(board, coretrail):
    output = coretrail("script", "--itrace=G16", "-F", "tid,ip", "-i", *board.archives()).stdout
    returns = {source + 4 for _, source, _ in board.calls()}
    frames = [int(word, 16) for word in re.findall(r"^\t +(\w+)", output, re.MULTILINE)]
    assert len(frames) > 20 and set(frames) <= returns


@on("aux-sample")
def test_linux_refuses_aux_samples_of_this_hardware(board):
    assert "Invalid argument" in (board.folder / "messages").read_text()


@on("default", "kernel", "pipe")
def test_threads_change_nothing(board, coretrail):
    [archive] = board.archives()
    one, three = (coretrail("script", "--itrace=i1001ig8l8", "-i", archive, jobs) for jobs in ("-j1", "-j3"))
    assert one.stdout and one.stdout == three.stdout


@on("default")
def test_the_manual_shows_commands_that_the_board_ran(board):
    def options(command):
        return re.search(r"perf record (.*?) -- ", command)[1]
    shown = [options(line) for page in ("README.md", "docs/recording.md")
             for line in (ROOT / page).read_text().splitlines() if re.search("perf record .* -- ", line)]
    assert shown and set(shown) <= {options(each.command) for each in RECORDINGS}


@on("system-wide-kernel")
def test_code_without_symbols_has_the_same_names_for_any_jobs(board, coretrail):
    """Such as the stubs through which modules call the kernel."""
    assert len({coretrail("calls", "-j", jobs, "-i", *board.archives()).stdout for jobs in (1, 2, 4, 8)}) == 1
