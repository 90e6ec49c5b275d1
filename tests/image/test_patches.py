"""Code that the kernel has rewritten, decoded from its files alone; and files that the trace contradicts."""
import json
import random
from collections import Counter

import pytest
from recording import THREAD, add_trace, recording
from stacks import counted, record_stacks
from tracegen.capture import branch_counts
from tracegen.code import link
from tracegen.elf import Elf
from tracegen.perfdata import KERNEL

LINKED, LOADED, MODULE = 0xffff800080000000, 0xffffc12345600000, 0xffffc12340000000
MACROS = r"""
.macro static_branch key, target, branches_while_off=0
1:  nop
    TABLE1
    .long 1b - ., \target - .
    .quad \key + \branches_while_off - .
    .previous
.endm
.macro alternative feature, old, new
1:  \old
    .subsection 4
2:  \new
    .previous
    TABLE2
    .long 1b - ., 2b - .
    .hword \feature
    .byte 4, 4
    .previous
.endm
.macro nop_if feature, old
1:  \old
    TABLE2
    .long 1b - ., alt_cb_patch_nops - .
    .hword \feature | 0x8000
    .byte 4, 0
    .previous
.endm
.macro traceable
1:  nops 2
    TABLE3
    .quad 1b
    .previous
.endm
"""
# Each table's section in a module, and its bounds in vmlinux, where a subsection stands for it.
TABLES = {1: ("__jump_table", "__start___jump_table", "__stop___jump_table"),
          2: (".altinstructions", "__alt_instructions", "__alt_instructions_end"),
          3: ("__patchable_function_entries", "__start_mcount_loc", "__stop_mcount_loc")}
KEYS = ".balign 8\n" + "".join(f"key{index}: .quad 0\n" for index in range(6))


def build(path, code, module=False):
    macros, starts, ends = MACROS, "", ""
    for number, (section, start, end) in TABLES.items():
        directive = f'.section {section}, "a"' if module else f".subsection {number}"
        macros = macros.replace(f"TABLE{number}", directive)
        starts += f".subsection {number}\n{start}:\n"
        ends += f".subsection {number}\n{end}:\n"
    if module:
        return link(path, f"{macros}{code}\n.data\n{KEYS}.text", "a64", 0, {}, module=True)
    text = f"{macros}{starts}.text\n_text:\n{code}\nalt_cb_patch_nops: ret\n{KEYS}{ends}.text"
    return link(path, text, "a64", LINKED, {})


def packet(word, labels):
    if word in labels:
        return f"address {labels[word]}"
    return f"exception irq {labels[word[1:]]}" if word[0] == "!" else f"atoms {' '.join(word)}"


def decode(coretrail, folder, code, *traces, module=False):
    """Taken branches by label, and how many gaps. A trace is a start, atoms, labels and !interrupts."""
    kernel = build(folder / "vmlinux", "nop" if module else code)
    labels = {name: value - LINKED + LOADED for name, value in kernel.symbols().items()}
    with recording(folder / "perf.data") as writer:
        writer.mmap(THREAD, "[kernel.kallsyms]_text", LOADED, 0x10000, LOADED, KERNEL)
        if module:
            driver = build(folder / "driver.ko", code, module=True)
            labels = {name: value + MODULE for name, value in driver.symbols().items()}
            writer.mmap(THREAD, str(driver.path), MODULE, 0x1000, 0, KERNEL)
        for trace in traces:
            start, *rest = trace.split()
            ending = [f"exception irq {labels['outside'] + 4}"] * (rest[-1] == "outside")
            add_trace(writer, f"start {labels[start]} el=1", *(packet(word, labels) for word in rest),
                      *ending)
    options = ["-i", folder / "perf.data", "--vmlinux", kernel.path]
    output = coretrail("script", *options, "--itrace=b", "-F", "tid,ip,addr").stdout
    names = {value: name for name, value in labels.items() if name[:1].isalpha() and name[:3] != "key"}
    edges = Counter()
    for (_, source, target), count in branch_counts(output).items():
        edges[f"{names.get(source)}>{names.get(target)}"] += count
    return edges, json.loads(coretrail("stat", "--json", *options).stdout)["gaps"]


@pytest.mark.parametrize("module", [False, True], ids=["vmlinux", "module"])
@pytest.mark.parametrize("site", ["static_branch key0, other", "static_branch key0, other, 1",
                                  'alternative 7, nop, "b other"', 'alternative 7, "b other", nop',
                                  'nop_if 7, "b other"'])
@pytest.mark.parametrize("trace, edges", [
    ("entry EEE outside", {"site>other", "other>last", "last>outside"}),
    ("entry NE outside", {"leave>outside"})])
def test_the_trace_shows_the_form(coretrail, tmp_path, module, site, trace, edges):
    code = f"entry: nop\nsite: {site}\ncbz x0, leave\nleave: ret\nother: b last\nnop\nlast: ret\noutside: nop"
    assert decode(coretrail, tmp_path, code, trace, module=module) == (Counter(edges), 0)


AMBIGUOUS = """
    entry: nop
    site: static_branch key0, other
    test: cbz x0, leave
        nop
    leave: ret
    other: ret
    second: nop
    twin: static_branch key0, far, 1
    out: ret
    far: b out
    outside: nop
    """


@pytest.mark.parametrize("traces, edges, gaps", [
    (["entry EE outside"], [], 1),
    (["entry EE outside", "second E outside"], ["site>other", "other>outside", "out>outside"], 0),
    (["entry EE outside", "second EEE outside"],
     ["test>leave", "leave>outside", "twin>far", "far>out", "out>outside"], 0),
    (["entry EE outside", "entry !test"], ["test>leave", "leave>outside"], 0),
    (["entry EE outside", "second E outside", "second EEE outside"], [], 3),
], ids=["either", "on by its twin", "off by its twin", "off by an interrupt", "changed meanwhile"])
def test_a_site_whose_forms_both_fit(coretrail, tmp_path, traces, edges, gaps):
    assert decode(coretrail, tmp_path, AMBIGUOUS, *traces) == (Counter(edges), gaps)


@pytest.mark.parametrize("before, padding", [("", ""), ("traceable", "hint 34\nnops 2")], ids=["two", "four"])
def test_a_function_that_ftrace_hooks(coretrail, tmp_path, before, padding):
    def function(name):
        body = f"{before}\n{name}: {padding}" if before else f"{name}: traceable"
        return f"{body}\n{name}_body: ret\n.set {name}_hook, {name}_body - 4\n"
    code = function("hooked") + function("plain") + """
        ftrace_caller: cbnz x1, ftrace_caller
        hand_over: blr x4
        resume: ret x9
        tracer: ret
        static_branch key0, tracer
        outside: nop"""
    edges = ["hooked_hook>ftrace_caller", "hand_over>tracer", "tracer>resume", "resume>hooked_body",
             "hooked_body>outside", "plain_body>outside"]
    assert decode(coretrail, tmp_path, code, "hooked ENE tracer E resume E hooked_body E outside",
                  "plain E outside") == (Counter(edges), 0)


@pytest.mark.parametrize("site", ["static_branch key0, other", 'nop_if 7, "b other"'])
def test_branch_stacks_show_either_form(coretrail, tmp_path, site):
    kernel = build(tmp_path / "vmlinux", f"entry: nop\n{site}\nb entry\nother: b entry")
    stacks = [[(12, 0), (4, 12), (12, 0)], [(8, 0), (8, 0)]]
    data = record_stacks(tmp_path / "perf.data", kernel, "aarch64", {"cycles": stacks}, kernel=True)
    assert counted(coretrail, data, "--vmlinux", kernel.path, start=LINKED) == {
        ("B", 12, 0): 2, ("B", 4, 12): 1, ("B", 8, 0): 2, ("F", 0, 4): 1, ("F", 12, 12): 1, ("F", 0, 8): 1}


def random_kernel(generator, size=40):
    """Its text, some traces of it, and the branches that those took."""
    settings = [generator.randrange(2) for _ in range(12)]
    lines, forms = [], []
    for at in range(size):
        target, switch, flipped = generator.randint(at + 1, size), generator.randrange(6), at % 2
        line, form = generator.choice([
            ("ret", "ret"), ("isb", "barrier"), *[(f"cbz x0, i{target}", "maybe")] * 2,
            (f"static_branch key{switch}, i{target}, {flipped}", "always" * (settings[switch] != flipped)),
            (f'nop_if {switch}, "b i{target}"', "always" * (not settings[6 + switch])),
            (f'alternative {switch}, nop, "tbz x0, 3, i{target}"', "maybe" * settings[6 + switch])])
        lines.append(f"i{at}: {line}")
        forms.append((form, target))
    forms.append(("ret", None))
    traces, edges = [], Counter()
    for _ in range(generator.choice([3, 60])):
        start = at = generator.randrange(size)
        atoms = ""
        while at is not None:
            form, target = forms[at]
            taken = form in ("ret", "always") or form == "maybe" and generator.random() < 0.4
            atoms += "E" if taken or form == "barrier" else "N" * bool(form)
            edges[f"i{at}>{'outside' if form == 'ret' else f'i{target}'}"] += taken
            at = None if form == "ret" else target if taken else at + 1
        traces.append(f"i{start} {atoms} outside")
    code = "\n".join([*lines, f"i{size}: ret", "sure: ret", "outside: nop"])
    return code, [*traces, "sure E outside"], edges + Counter(["sure>outside"])


def test_only_what_ran_is_counted_in_random_kernels(coretrail, tmp_path):
    whole = 0
    for seed in range(20):
        code, traces, truth = random_kernel(random.Random(seed))
        edges, gaps = decode(coretrail, tmp_path, code, *traces)
        assert not edges - truth and (gaps or edges == truth), seed
        whole += not gaps
    assert 5 < whole < 20


def test_damaged_tables_do_no_harm(coretrail, tmp_path):
    generator = random.Random(1)
    code, traces, _ = random_kernel(generator)
    decode(coretrail, tmp_path, code, *traces)
    kernel = Elf(tmp_path / "vmlinux")
    start, end = (kernel.symbols()[name] - LINKED + kernel.code()[0].offset
                  for name in ("__start___jump_table", "__stop_mcount_loc"))
    for _ in range(60):
        data = bytearray(kernel.data)
        for _ in range(4):
            data[generator.randrange(start, end)] = generator.choice([0, 255, generator.randrange(256)])
        kernel.path.write_bytes(data)
        result = coretrail("stat", "--vmlinux", kernel.path, cwd=tmp_path, status=None)
        assert result.returncode == 0 or "no instruction could be decoded" in result.stderr


@pytest.mark.parametrize("contradictions, rounds, has_id, status", [
    (40, 1, False, 1), (40, 1, True, 0), (3, 1, False, 0), (20, 30, False, 0)],
    ids=["rebuilt", "vouched for", "seldom", "seldom for so much"])
def test_a_file_that_the_trace_contradicts(coretrail, tmp_path, contradictions, rounds, has_id, status):
    program = link(tmp_path / "app", "main: nops 999\nb main", "a64", 0x400000, {})
    with recording(tmp_path / "perf.data") as writer:
        if has_id:
            writer.build_id(str(program.path), program.build_id)
        writer.mmap(THREAD, str(program.path), 0x400000, 0x1000, program.code()[0].offset)
        add_trace(writer, *["start 0x400000", f"repeat {rounds} atoms E", "atoms N"] * contradictions)
    result = coretrail("profile", "--format=counts", "-o", "out", cwd=tmp_path, status=status)
    assert ("not the file that ran" in result.stderr) == bool(status) != (tmp_path / "out").exists()
