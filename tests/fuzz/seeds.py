"""`seeds.py CORETRAIL FOLDER` fills a folder for the fuzz targets to run in, with seeds in FOLDER/TARGET."""
import itertools
import shutil
import struct
import subprocess
import sys
from pathlib import Path

from tracegen import etm3, frames, perfdata, riscv, side_files
from tracegen.assemble import assemble, parse, read_settings
from tracegen.elf import Elf
from tracegen.emulate import run_program
from tracegen.perffile import COMPRESSED, PerfFile

TARGETS = sorted(source.stem.removesuffix("_fuzzer") for source in Path(__file__).parent.glob("*_fuzzer.c"))
TRACES = Path(__file__).parent.parent / "traces"
CARRIER = """
code app
    function main
    again: bl callee
    b.ne again
    blr x0
    function callee
    ret
trace cpu=0
    start main cid=100
    timestamp 10
    atoms E E
    address again+4 short
    atoms E E E
    address again+4 short
    timestamp 20
sample callee time=21
    start main cid=100
    atoms E
trace cpu=1 time=40
    start main+4 cid=100
    timestamp 30
    atoms N E
    address callee
    exception irq callee
"""
TIMED = "record per-cpu cpus=0-1 timestamps context-ids sample-period=100"
ITRACE = ["", "i1i", "i10usl", "bcre", "i2ig4l8", "G16L64", "i3is2", "Zb", "Ti1t", "e-o+l", "i1msg1024"]
# A sync, an address, atoms and a branch, with the registers of a Cortex-A15 and a Cortex-A7.
A32_CODE = bytes.fromhex("010000eb fdffff1a fcffffea 00f020e3 1eff2fe1")
LEGACY = {2: ((1 << 29, 0x411cf312, 0x34c01ac2), "0000000000 80 08 0080000021 88 8c 0d"),
          3: ((0, 0x410cf250, 0x344008f2), "0000000000 80 08 2100800000 84 88 03 c0")}

REQUESTS = """qSupported qAttached qXfer:features:read:target.xml:0,fff qXfer:threads:read::0,fff
    qXfer:libraries:read::0,fff qXfer:exec-file:read::0,fff  vFile:pread:1,fff,40
    vFile:close:1 c g mdeadfffffffe9,8 m10120,40 vCont;s:1;c vCont;r10120,10200:2 Hg2 Hc1 T1
    bs bc z0,0,4 QStartNoAckMode D""".split()

# Block address maps of versions 2 and 5, the second with every feature; a group of probes; a probed function.
COMPILER_SECTIONS = ["02 00 0010000000000000 02 00000408 01000801",
                     "05 ef00 01 0010000000000000 01 00 00 0104 04 08 1122334455667788 09 0102 01 000304",
                     "1122334455667788 02 01 0020 8877665544332211 01c00403 02 2233445566778899 01 00 01827c",
                     "1122334455667788 ffffffff00000000 04 6d61696e"]


def packets_seed(address, registers, protocol, profile, code, trace):
    return struct.pack("<Q5IBBH", address, *registers, *[0] * (5 - len(registers)), protocol, profile,
                       len(code)) + code + trace


def container_seeds(capture, text):
    directives = parse(text)
    settings = read_settings(directives[0].words) if directives[0].name == "record" else {}
    if capture.is_snapshot:
        files = sorted([*capture.folder.glob("*.ini"), *capture.folder.glob("*.bin")])
        yield "snapshot", b"".join(f"\f\f{file.name}\n".encode() + file.read_bytes() for file in files)
        if settings.get("framed"):
            yield "frames", (capture.folder / "trace.bin").read_bytes()
        return
    yield "perf_data", capture.data.read_bytes()
    if settings.get("pipe") or "\nkilled" in text:
        return
    file = PerfFile.read(capture.data)
    metadata = file.of_kind(perfdata.AUXTRACE_INFO)[0][8:]
    trace = b"".join(record[48:] for record in file.of_kind(perfdata.AUXTRACE))
    yield "metadata", metadata
    if settings.get("framed"):
        yield "frames", trace
    elif settings.get("metadata_version", 2):
        name = next(directive.words[0] for directive in directives if directive.name == "code")
        elf = Elf(capture.folder / "binaries" / name)
        configuration, _, *registers = struct.unpack_from("<6Q", metadata, 56)
        # Several copies have sync points to hand over at.
        for code, copies in itertools.product(elf.code()[:1], (1, 4)):
            yield "packets", packets_seed(code.address, [configuration, *registers],
                                          settings.get("protocol") == "etmv4", 0,
                                          elf.data[code.offset:code.offset + min(code.size, 4096)],
                                          trace * copies)


def etm3_seeds():
    """The T32 code calls, tests a condition in an IT block and returns."""
    code = bytes.fromhex("00f002f8 fcd1 fbe7 0cbf 0120 0220 7047")
    for number, name, atoms in [(2, "ptm", etm3.ptm_atoms("E")), (3, "etmv3", etm3.p_headers("EEENE"))]:
        loop = atoms + etm3.branch(0x8005) + (etm3.ptm_atoms("E") if name == "ptm" else etm3.p_headers("E"))
        trace = (etm3.ASYNC + etm3.isync(name, 0x8001, etm3.PERIODIC) + etm3.timestamp(1000) + loop * 6 +
                 etm3.branch(0x800f, 14, cancels=True) + etm3.EXCEPTION_EXIT + etm3.branch(0x8001) + loop)
        for control, profile in [(0, 0), (etm3.TIMESTAMPS, 2), (etm3.CYCLE_ACCURATE, 1),
                                 (etm3.RETURN_STACK, 0)]:
            registers = [control, 0x411cf250, 0x344008f2]
            yield "packets", packets_seed(0x8000, registers, number, profile, code, trace * 4)
            yield "etm3", struct.pack("<3I2H", *registers, number, profile) + trace * 4


def bare_buffer_seeds(trace):
    """TRACE is ETMv4's, of the carrier's code."""
    registers = b"[regs]\r\nTRCCONFIGR(id:0x4) = 0x8c1\ntrcidr2: 0x1088 ; sizes\nETMCR 0\nTRCTRACEIDR=16\n"
    legacy = etm3.ASYNC + etm3.isync("etmv3", 0x8001) + etm3.p_headers("EEN") * 9
    for core, packets in enumerate([trace, legacy]):
        framed = frames.frame([(1, b"\x17\x18"), (16, packets)] * 3)
        for text, buffer in itertools.product([b"", registers], [packets, framed, framed[5:],
                                                                 b"\xff\xff\xff\x7f" * 2 + framed]):
            yield bytes([core]) + text + b"\f" + buffer


def dwarf_seeds(folder):
    def run(*command):
        subprocess.run(command, cwd=folder, check=True)

    folder.mkdir(parents=True)
    clang, gcc = "clang-19 --target=aarch64-linux-gnu", "aarch64-linux-gnu-gcc"
    for command in (gcc, f"{gcc} -gdwarf-4 -gsplit-dwarf", f"{clang} -gsplit-dwarf",
                    f"{clang} -gdwarf-3 -gz"):
        run(*command.split(), "-O2", "-g", "-ffunction-sections", f"-fdebug-prefix-map={folder}=.", "-c",
            "-o", "fuzzed.o", TRACES.parent / "programs/bare.c")
        run("ld.lld-19", "--gc-sections", "-N", "-e", "start", "-o", "fuzzed", "fuzzed.o")
        binary = (folder / "fuzzed").read_bytes()
        if "split" in command:
            run("llvm-dwp-19", "-o", "fuzzed.dwp", "fuzzed.dwo")
            yield from (binary + b"\f\fsplit\n" + (folder / name).read_bytes()
                        for name in ("fuzzed.dwo", "fuzzed.dwp"))
        else:
            yield from (binary, (folder / "fuzzed.o").read_bytes())


def all_seeds(coretrail, folder):
    def output(capture, *arguments):
        """Empty for a capture that is meant to be refused."""
        command = [coretrail, *capture.command(*arguments, "-o", "-")]
        return subprocess.run(command, capture_output=True).stdout

    def made(name, text):
        capture = assemble(text, folder / "made" / name)
        if capture.cache.exists():
            shutil.copytree(capture.cache, folder / "debug", dirs_exist_ok=True)
        return capture

    for source in sorted(TRACES.rglob("*.trace")):
        capture = made(source.stem, source.read_text())
        yield from container_seeds(capture, source.read_text())
        if source.parent.name in ("binaries", "recordings"):
            # The format for pipes has no offsets, so it survives bytes being inserted.
            yield "perf_data", output(capture, "inject")
        if source.parent.name == "binaries":
            yield "snapshot", output(capture, "archive")
    carrier, sampled = made("carrier", TIMED + " pipe" + CARRIER), made("sampled", TIMED + CARRIER)
    shutil.copy(carrier.data, folder / "carrier.data")
    shutil.copy(carrier.folder / "binaries/app", folder / "carrier.elf")
    yield "perf_data", carrier.data.read_bytes()
    yield "perf_data", made("aux-samples", TIMED + " aux-sample-size=64" + CARRIER).data.read_bytes()
    yield "perf_data", bytes(PerfFile.read(sampled.data).compressed())
    yield "perf_data", bytes(PerfFile.read(sampled.data).compressed(COMPRESSED))
    yield "perf_data", bytes(PerfFile.read(sampled.data).as_simpleperf())
    yield "perf_data", output(sampled, "inject", "--itrace=i2ibg4l4")
    yield "counts", output(sampled, "profile", "--format=counts")
    yield "counts", output(sampled, "profile", "--format=counts", "--contexts", "--shard=1/2")
    yield "snapshot", output(made("snapshot", TIMED + " framed core=Cortex-A53" + CARRIER), "archive")
    yield from (("compiler_sections", bytes.fromhex(text)) for text in COMPILER_SECTIONS)
    bare = made("bare", "record protocol=etmv4 timestamps context-ids core=Cortex-A53" +
                CARRIER.split("sample")[0])
    yield from (("bare_buffer", seed) for seed in bare_buffer_seeds((bare.folder / "trace.bin").read_bytes()))
    yield from etm3_seeds()
    yield "side_files", side_files.apk({"lib/a.so": b"one", "lib/b.so": b"two"}, 16)
    yield "side_files", b"".join([side_files.JITDUMP_HEADER, side_files.jit_load(64, "f", bytes(8)),
                                  side_files.jit_load(96, "g", bytes(8)), side_files.jit_move(64, 128, 8)])
    described = b"/opt/app\0" + struct.pack("<IQIQI5sQ", 2, 0, 1, 0x400000, 8, b"main", 0)
    for feature, entry in ((128, described), (132, b"\x0a\x08/opt/app\x10\x02\x22\x05\x10\x08\x1a\x01f")):
        described_file = PerfFile.read(sampled.data).as_simpleperf()
        yield "perf_data", bytes(described_file.with_feature(feature, struct.pack("<I", len(entry)) + entry))
    yield from (("dwarf", seed) for seed in dwarf_seeds(folder.resolve() / "made" / "dwarf"))
    yield from (("itrace", text.encode()) for text in ITRACE)
    for protocol, (registers, trace) in LEGACY.items():
        yield "packets", packets_seed(0x8000, registers, protocol, 0, A32_CODE, bytes.fromhex(trace))
        yield "metadata", struct.pack("<11Q", 3, 1, 10 << 32 | 1, 0, 0x3030303030303030, 0, 4, registers[0],
                                      0x10, registers[2], registers[1])


def riscv_seeds(build, folder):
    program = folder / "riscv.elf"
    subprocess.run([*riscv.COMPILE, "-static", TRACES.parent / "programs/riscv.c", "-o", program], check=True)
    run = run_program(build, folder / "made/riscv", [program], sysroot=riscv.SYSROOT)
    two = {"source_bits": 1, "sources": 2, "timestamps": True}
    # The numbers are those of the target's encoders.
    for number, name, changes in [(0, "ntrace-branches", {"repeats": True}), (0, "ntrace-returns", {}),
                                  (1, "ntrace-sifive", two), (2, "ntrace-history", {"source_bits": 2}),
                                  (0, "etrace", {}), (1, "etrace", two), (2, "etrace-reference", {}),
                                  (3, "etrace-esp32c6", {}), (4, "etrace-esp32p4", {})]:
        encoder = riscv.ENCODERS[name].but(sync_bytes=60, interrupt_period=200, **changes)
        trace = riscv.write_buffer(build, folder / "made/trace.bin", run, encoder).path.read_bytes()
        yield from ((name.split("-")[0], bytes([number]) + part) for part in (trace[:800], trace[-300:]))
    harts = riscv.write_buffer(build, folder / "harts.bin", run, riscv.Encoder(interrupt_period=200, **two))
    opening = [f"vFile:open:{path.hex()},0,0" for path in (b"/coretrail-replay", b"target:/coretrail-replay")]
    moves = [f"Z0,{harts.handler:x},4", "Z0,deadffffffff8,4", *REQUESTS]
    for number, start in itertools.product((0, 1), (["?", "vCont?", "vCont;c"], ["vCont?", "qOffsets"])):
        packets = "".join(f"${text}#00" for text in start + opening + moves)
        yield "requests", bytes([number]) + packets.encode()


def write_seeds(coretrail, build, folder):
    for target in TARGETS:
        (folder / target).mkdir(parents=True, exist_ok=True)
    made = [*all_seeds(coretrail, folder), *riscv_seeds(build, folder)]
    seeds = dict.fromkeys((target, seed) for target, seed in made if seed)
    for index, (target, seed) in enumerate(seeds):
        (folder / target / f"seed-{index}").write_bytes(seed)
    shutil.rmtree(folder / "made")


if __name__ == "__main__":
    write_seeds(sys.argv[1], Path(sys.argv[1]).parent, Path(sys.argv[2]))
