"""How a trace unit is set up, and the registers that say so."""
from dataclasses import dataclass

ETMV3_MAGIC, ETMV4_MAGIC, ETE_MAGIC = 0x3030303030303030, 0x4040404040404040, 0x5050505050505050


@dataclass(frozen=True)
class Unit:
    protocol: str = "ete"  # or "etmv4", "etmv3" or "ptm"
    timestamps: bool = False
    context_ids: bool = False
    vmids: bool = False  # the thread ID is in the VMID field, as on a VHE host
    return_stack: bool = False
    broadcast: bool = False  # direct branches have address packets too
    speculation: int = 0  # the greatest depth; with it, cycle counts commit
    cycle_threshold: int = 0  # 0 for no cycle counts
    q_elements: bool = False
    timestamp_markers: bool = False
    wait_waypoints: bool = False  # WFI and WFE have atoms
    short_exceptions: bool = False  # ETMv3's alternative encoding of branches

    @property
    def protocol_number(self) -> int:
        """As in tools/emulator/encoder.h: 0 for ETMv4 and ETE."""
        return {"etmv3": 1, "ptm": 2}.get(self.protocol, 0)

    def _etmv3_registers(self, trace_id: int) -> dict[str, int]:
        ptm = self.protocol == "ptm"
        return {
            "ETMCR": (self.broadcast << 8 | bool(self.cycle_threshold) << 12 | self.context_ids * 0xc000 |
                      self.timestamps << 28 | self.return_stack << 29),
            "ETMTRACEIDR": trace_id,
            "ETMCCER": 0x34c01ac2 if ptm else 0x344008f2,
            "ETMIDR": 0x411cf312 if ptm else 0x410cf250 | self.short_exceptions << 20,
        }

    def registers(self, trace_id: int) -> dict[str, int]:
        """In the order of perf's metadata."""
        if self.protocol_number:
            return self._etmv3_registers(trace_id)
        ete = self.protocol == "ete"
        registers = {
            "TRCCONFIGR": (1 | self.broadcast << 3 | bool(self.cycle_threshold) << 4 | self.context_ids << 6 |
                           self.vmids * 0x8080 | self.timestamps << 11 | self.return_stack << 12 |
                           self.q_elements * 0x6000),
            "TRCTRACEIDR": trace_id,
            "TRCIDR0": (0x08000ea1 | self.q_elements * 0x18000 | self.timestamp_markers << 23 |
                        (not self.speculation) << 29),
            "TRCIDR1": 0x4100fff0 if ete else 0x4100f443,
            "TRCIDR2": 0x50001088 | self.wait_waypoints << 31,
            "TRCIDR8": self.speculation,
            "TRCAUTHSTATUS": 0xcc,
        }
        return {**registers, "TRCDEVARCH": 0x47735a13} if ete else registers

    def event_config(self) -> int:
        """The `config` of the cs_etm event that asks for this."""
        return (self.broadcast << 8 | bool(self.cycle_threshold) << 12 | self.context_ids << 14 |
                self.vmids << 15 | self.timestamps << 28 | self.return_stack << 29)

    def magic(self) -> int:
        return {"ete": ETE_MAGIC, "etmv4": ETMV4_MAGIC}.get(self.protocol, ETMV3_MAGIC)


def trace_id(cpu: int) -> int:
    """The ID that Linux prefers for a CPU, wrapped into the valid range."""
    return 0x10 + 2 * (cpu % 48)
