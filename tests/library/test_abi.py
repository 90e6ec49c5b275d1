"""Structs keep their layout, and Python's copies of them agree with the headers."""
import ctypes
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# On 64-bit machines. A new field goes just before `reserved`, which shrinks to make room.
SIZES = {
    "ct_error": 1028, "ct_raw_options": 120, "ct_open_options": 240, "ct_filter_options": 120,
    "ct_selection": 208, "ct_sample_options": 200, "ct_script_options": 256, "ct_report_options": 336,
    "ct_export_options": 320, "ct_inject_options": 88, "ct_profile_options": 240,
    "ct_profile_summary": 152, "ct_profile_input": 16, "ct_totals": 256, "ct_loss": 64,
    "ct_code_address": 96, "ct_source_frame": 56, "ct_executed_range": 24, "ct_trace_sample": 112,
    "ct_stack_entry": 24, "ct_row_origin": 32, "ct_counted_instruction": 24, "ct_counted_edge": 24,
}


def check_in_c(conditions):
    text = "#include <coretrail/coretrail.h>\n" + "".join(f'_Static_assert({it}, "");\n' for it in conditions)
    result = subprocess.run(["cc", "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"], input=text, text=True,
                            capture_output=True)
    assert result.returncode == 0, [conditions[int(line.split(":")[1]) - 2]
                                    for line in result.stderr.splitlines() if "error" in line]


def test_sizes_do_not_change():
    check_in_c([f"sizeof(struct {tag}) == {size}" for tag, size in SIZES.items()])


def test_python_agrees_with_the_headers(ct):
    structs = [kind for kind in vars(ct._native).values() if isinstance(kind, type) and hasattr(kind, "tag")]
    conditions = [f"sizeof(struct {kind.tag}) == {ctypes.sizeof(kind)}" for kind in structs]
    for kind in structs:
        for field in kind._fields_:
            name, place = field[0], getattr(kind, field[0])
            member = f"at.{name}" if kind.tag.endswith("_row") and field in ct._native.ORIGIN else name
            if name != "_rest":
                conditions += [f"offsetof(struct {kind.tag}, {member}) == {place.offset}",
                               f"sizeof ((struct {kind.tag} *)0)->{member} == {place.size}"]
    for prefix, values in dict(ERROR=ct.Status, FLAG=ct.Flags, SAMPLE=ct.SampleKind, WEIGHT=ct.Weight,
                               LOSS=ct.LossKind).items():
        conditions += [f"CT_{prefix}_{value.name} == {value.value}" for value in values]
    assert len(structs) > 10
    check_in_c(conditions)
