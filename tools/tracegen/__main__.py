"""The command line: PYTHONPATH=tools python3 -m tracegen --help"""
import argparse
import sys
import tempfile
from pathlib import Path

from . import riscv
from .assemble import assemble
from .emulate import SHAPES, run_program, write_capture


def emulate(arguments: argparse.Namespace) -> None:
    changes = {name: value if name == "protocol" else int(value, 0)
               for name, value in (setting.split("=") for setting in arguments.set)}
    shape = SHAPES[arguments.shape].but(**changes)
    with tempfile.TemporaryDirectory() as scratch:
        run = run_program(arguments.build, Path(scratch) / "run", arguments.command)
        sys.stdout.buffer.write(run.output)
        write_capture(arguments.build, arguments.output, [run], shape, arguments.directory)


def encode_riscv(arguments: argparse.Namespace) -> None:
    changes = {name: int(value, 0) for name, value in (setting.split("=") for setting in arguments.set)}
    with tempfile.TemporaryDirectory() as scratch:
        run = run_program(arguments.build, Path(scratch) / "run", arguments.command, sysroot=riscv.SYSROOT)
        arguments.output.mkdir(parents=True, exist_ok=True)
        buffer = riscv.write_buffer(arguments.build, arguments.output / "trace.bin", run,
                                    riscv.ENCODERS[arguments.encoder].but(**changes))
    print("coretrail", *buffer.command("stat"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="tracegen", description="Makes captures whose decoding is known.")
    commands = parser.add_subparsers(required=True)
    emulator = commands.add_parser("emulate", help="capture an AArch64 program under QEMU")
    emulator.add_argument("--shape", choices=SHAPES, default="thread-ete")
    emulator.add_argument("--directory", help="record the binaries as if they were in this directory")
    emulator.set_defaults(action=emulate)
    encoder = commands.add_parser("riscv", help="trace a RISC-V program that has tools/riscv/start.S")
    encoder.add_argument("--encoder", choices=riscv.ENCODERS, default="ntrace-history")
    encoder.set_defaults(action=encode_riscv)
    for command in (emulator, encoder):
        command.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
        command.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE",
                             help="change the shape or the encoder, such as sync_bytes=100")
        command.add_argument("command", nargs=argparse.REMAINDER)
    assembler = commands.add_parser("assemble", help="turn a .trace file into a capture")
    assembler.add_argument("source", type=Path)
    assembler.set_defaults(action=lambda given: assemble(given.source.read_text(), given.output))
    for command in (emulator, encoder, assembler):
        command.add_argument("-o", "--output", type=Path, required=True, help="the folder to write")
    arguments = parser.parse_args()
    arguments.action(arguments)


main()
