"""Readers of the profile formats, and a writer of counts files, made from their documentation alone."""
import itertools
import re
import shutil
import struct
import subprocess
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from tracegen.elf import Elf

FORK, MMAP2, AUXTRACE = 7, 10, 71


def tool(name, *arguments, **options):
    """Runs a consumer of profiles, and returns all that it printed."""
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    result = subprocess.run([name, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            text=True, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def records(data):
    at, size = struct.unpack_from("<QQ", data, 40)
    end = at + size
    while at < end:
        kind, size = struct.unpack_from("<I2xH", data, at)
        yield kind, data[at + 8:at + size]
        at += size + (struct.unpack_from("<Q", data, at + 8)[0] if kind == AUXTRACE else 0)


def locator(coretrail, capture):
    """Gives a function from a thread and a run-time address to a binary's name and its own address."""
    listed = coretrail(*capture.command("buildid-list")).stdout.splitlines()
    files = {path: capture.cache / ".build-id" / digits[:2] / digits[2:] / "elf"
             for digits, path in map(str.split, listed)}
    mappings, processes = defaultdict(list), {}
    for kind, body in records(capture.data.read_bytes()):
        if kind == FORK:
            pid, _, tid = struct.unpack_from("<iii", body)
            processes[tid] = pid
        elif kind == MMAP2:
            pid, start, size, offset = struct.unpack_from("<i4xQQQ", body)
            path = body[64:body.index(0, 64)].decode()
            code = Elf(files[path]).code()[0]
            mappings[pid].append((start, start + size, Path(path).name,
                                  start - offset + code.offset - code.address))

    def locate(tid, address):
        return next((name, address - bias) for start, end, name, bias in mappings[processes.get(tid, tid)]
                    if start <= address < end)
    return locate


def read_bolt(text):
    """Runs and branches, each by its two addresses."""
    runs, branches = Counter(), Counter()
    for line in text.splitlines():
        assert re.fullmatch(r"[Ff]( [0-9a-f]+){2} [1-9]\d*|B( [0-9a-f]+){2} [1-9]\d* 0", line)
        kind, first, second, count = line.split()[:4]
        (branches if kind == "B" else runs)[int(first, 16), int(second, 16)] += int(count)
    return runs, branches


def read_lists(text):
    """The counted lists of autofdo and llvm-ranges: runs first and branches last."""
    lines = iter(line for line in text.splitlines() if line and not line.startswith("//"))
    lists = []
    for size in lines:
        items = [re.split("->|-|:", next(lines)) for _ in range(int(size))]
        lists.append(Counter({(int(first, 16), int(second, 16)): int(count)
                              for first, second, count in items}))
        assert len(lists[-1]) == int(size)
    return lists


def per_instruction(runs):
    """For A64."""
    counts = Counter()
    for (first, last), count in runs.items():
        for address in range(first, last + 1, 4):
            counts[address] += count
    return counts


def read_llvm(text):
    """Entries by function; counts and call targets by inline chain, a tuple of names and line offsets."""
    entries, counts, calls, chain = {}, Counter(), Counter(), []
    for line in text.splitlines():
        depth = len(line) - len(line.lstrip())
        if depth == 0:
            name, _, entered = line.rsplit(":", 2)
            entries[name], chain = int(entered), [name]
            continue
        place, first, *targets = line.split()
        chain[2 * depth - 1:] = [int(re.match(r"\d+", place)[0])]
        if not first.isdigit():
            chain.append(first.rsplit(":", 1)[0])
            continue
        counts[tuple(chain)] = max(counts[tuple(chain)], int(first))
        for name, count in (target.rsplit(":", 1) for target in targets):
            calls[(*chain, name)] += int(count)
    return entries, counts, calls


def read_gcc(data, version=2):
    """As read_llvm."""
    entries, counts, calls, at = {}, Counter(), Counter(), 0
    unit = 4 if version == 1 else 1

    def take(layout):
        nonlocal at
        at += struct.calcsize("<" + layout)
        return struct.unpack_from("<" + layout, data, at - struct.calcsize("<" + layout))

    def body(callers):
        name, positions, inlinees = take("III")
        for _ in range(positions):
            place, targets, count = take("IIQ")
            chain = (*callers, names[name], place >> 16)
            counts[chain] = max(counts[chain], count)
            for kind, target, called in (take("IQQ") for _ in range(targets)):
                assert kind == 7
                calls[(*chain, names[target])] += called
        for _ in range(inlinees):
            body((*callers, names[name], take("I")[0] >> 16))
        return names[name]

    def section(tag):
        found, size, count = take("III")
        assert found == tag
        end = at + size * unit - 4
        if version == 3 and tag == 0xaa000000:
            assert count == 0  # of files
            count, = take("I")
        yield from range(count)
        assert at == end

    def name():
        text = take(f"{take('I')[0] * unit}s")[0]
        assert text[-1] == 0 and (version < 3 or take("i") == (-1,))
        return text.rstrip(b"\0").decode()

    assert take("III") == (0x67636461, version, 0)
    if version == 3:
        assert take("I") == (0xa8000000,)
        take("5Q")
        take("IQQ" * take("Q")[0])
    names = [name() for _ in section(0xaa000000)]
    for _ in section(0xac000000):
        entered, *_ = take("QQ" if version == 3 else "Q")
        entries[body(())] = entered
    assert not list(section(0xae000000)) and at == len(data)
    return entries, counts, calls


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + number(value >> 7)


def sealed(body, version=2):
    data = b"CTCOUNTS" + struct.pack("<I", version) + body
    return data + struct.pack("<I", zlib.crc32(data))


def counts_file(binaries, missing=(), gaps=0, shards=()):
    """Each binary is a path, a build ID, and runs and edges that map two addresses to a count. A list of
    contexts may follow, each a parent, a site, runs and edges. A shard is a capture, a total and an index."""
    def string(data):
        return number(len(data)) + data

    def items(counts, kind):
        data, previous = [number(len(counts))], 0
        for (start, end), count in sorted(counts.items()):
            distance = 2 * (end - start) if end >= start else 2 * (start - end) - 1
            data += [number(start - previous), number(distance), number(count), bytes([kind])]
            previous = start
        return b"".join(data)

    body = number(any(len(binary) > 4 for binary in binaries)) + number(len(shards))
    for capture, total, index in shards:
        body += struct.pack("<Q", capture) + number(total) + number(index) + number(1)
    body += b"".join(map(number, (0, 0, gaps, 0, 0, 0, len(missing)))) + b"".join(map(string, missing))
    body += number(len(binaries))
    for path, build_id, runs, edges, *more in binaries:
        instructions = min(sum(per_instruction(runs).values()), 2 ** 64 - 1)
        body += string(path) + string(build_id) + number(0) + number(instructions)
        body += items(runs, 0) + items(edges, 1)
        for contexts in more:
            body += number(len(contexts))
            for parent, site, runs, edges in contexts:
                body += number(parent) + number(site) + items(runs, 0) + items(edges, 1)
    return sealed(body)


def read_contexts(data):
    """The runs of a counts file's only binary, by their chain of call sites."""
    rest = iter(data[12:-4])

    def take():
        byte = next(rest)
        return byte if byte < 0x80 else byte - 0x80 + (take() << 7)

    def skip(size):
        assert len(list(itertools.islice(rest, size))) == size

    def items():
        counts, start = Counter(), 0
        for _ in range(take()):
            start += take()
            end = start + take() // 2
            counts[start, end] += take()
            skip(1)
        return counts

    assert take() == 1
    for _ in range(take()):
        skip(8), take(), take(), take()
    assert [take() for _ in range(8)][-2:] == [0, 1]
    skip(take()), skip(take())
    for _ in range(3 * take() + 1):
        take()
    items(), items()
    chains, found = [], {}
    for _ in range(take()):
        parent, site = take(), take()
        chains.append((*chains[parent], site) if chains else ())
        found[chains[-1]], _ = items(), items()
    assert next(rest, None) is None
    return found
