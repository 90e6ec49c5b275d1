"""Writes an Arm trace snapshot folder."""
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Sequence

from .unit import Unit, trace_id


@dataclass(frozen=True)
class Dump:
    address: int
    data: bytes
    space: str = ""  # such as EL1N; empty for all


def _write_ini(path: Path, sections: Mapping[str, Mapping[str, object]]) -> None:
    path.write_text("\n".join(f"[{name}]\n" + "".join(f"{key}={value}\n" for key, value in entries.items())
                              for name, entries in sections.items()))


def write_snapshot(folder: Path, unit: Unit, core: str, cpus: Sequence[int], dumps: Sequence[Dump],
                   trace: bytes, buffer_format: str) -> None:
    """All the CPUs share the memory and one buffer."""
    (folder / "trace.bin").write_bytes(trace)
    memory = {}
    for index, dump in enumerate(dumps):
        (folder / f"memory{index}.bin").write_bytes(dump.data)
        memory[f"dump{index}"] = {"file": f"memory{index}.bin", "address": hex(dump.address),
                                  "length": hex(len(dump.data)),
                                  **({"space": dump.space} if dump.space else {})}
    for cpu in cpus:
        _write_ini(folder / f"cpu{cpu}.ini",
                   {"device": {"name": f"cpu{cpu}", "class": "core", "type": core}, "regs": {}, **memory})
        registers = {**unit.registers(trace_id(cpu)), **{f"TRCIDR{number}": 0 for number in range(9, 14)}}
        _write_ini(folder / f"unit{cpu}.ini", {
            "device": {"name": f"unit{cpu}", "class": "trace_source",
                       "type": unit.protocol.upper().replace("V", "")},
            "regs": {name: hex(value) for name, value in registers.items()}})
    _write_ini(folder / "trace.ini", {
        "trace_buffers": {"buffers": "buffer0"},
        "buffer0": {"name": "sink", "file": "trace.bin", "format": buffer_format},
        "source_buffers": {f"unit{cpu}": "sink" for cpu in cpus},
        "core_trace_sources": {f"cpu{cpu}": f"unit{cpu}" for cpu in cpus}})
    devices = [f"{kind}{cpu}.ini" for cpu in cpus for kind in ("cpu", "unit")]
    _write_ini(folder / "snapshot.ini", {
        "snapshot": {"version": "1.0"},
        "device_list": {f"device{index}": name for index, name in enumerate(devices)},
        "trace": {"metadata": "trace.ini"}})
