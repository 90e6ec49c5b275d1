"""What the tests of report and export share."""
import re
import subprocess
from collections import Counter

NESTED = "tests/programs/nested.c"

# Markup, quotes, separators, a newline and a terminal escape, and the same as it must be shown.
HOSTILE = "<b>&\"';\\\n\x1b[1m"
SHOWN = "<b>&\"';\\??[1m"


def rows(output):
    """The cells of each row of a report."""
    return [re.split(r" {2,}", line.strip()) for line in output.splitlines() if re.match(r" +[\d.]+%", line)]


def event_count(output):
    return int(re.search(r"^# Event count \(approx.\): (\d+)$", output, re.MULTILINE)[1])


def counts(coretrail, capture, keys, *options):
    """Each row's weight, by the text of its sort keys."""
    output = coretrail(*capture.command("report", "--sort", keys, "--show-total-period", *options)).stdout
    result = Counter()
    for row in rows(output):
        names = tuple(re.sub(r"^\[.\] ", "", cell) for cell in row[-len(keys.split(",")):])
        result[names if len(names) > 1 else names[0]] += int(row[1])
    return result


def folded(coretrail, capture, *options):
    lines = coretrail(*capture.command("export", "--format=folded", *options)).stdout.splitlines()
    stacks = {tuple(stack.split(";")): int(weight)
              for stack, weight in (line.rsplit(" ", 1) for line in lines)}
    assert len(stacks) == len(lines)
    return stacks


def functions(program, run):
    """The addresses at which each of the program's functions ran, by binutils."""
    listing = subprocess.run(["aarch64-linux-gnu-nm", "-S", program], capture_output=True, text=True,
                             check=True)
    bias, found = run.bias(program), {}
    for fields in map(str.split, listing.stdout.splitlines()):
        if len(fields) == 4 and fields[2] in "tT":
            start = bias + int(fields[0], 16)
            found[fields[3]] = range(start, start + int(fields[1], 16))
    return found


def executions(capture):
    """How often the emulator ran the A64 instruction at each address."""
    result = Counter()
    for (_, start, end), count in capture.blocks().items():
        for address in range(start, end, 4):
            result[address] += count
    return result
