"""The C interface, as include/coretrail declares it. Each struct has C's name in `tag`."""
import ctypes
import enum
import os
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int, c_int32, c_size_t, c_uint, c_uint32, c_uint64
from ctypes import c_void_p
from pathlib import Path
from typing import Any, Optional, Sequence, Union

Text = Union[str, bytes, "os.PathLike[str]"]


def _all(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class ErrorStruct(ctypes.Structure):
    tag = "ct_error"
    _fields_ = [("status", c_int), ("message", c_char * 1024)]


class RawOptions(ctypes.Structure):
    tag = "ct_raw_options"
    _fields_ = [*_all(c_char_p, "protocol framing registers profile"), ("images", POINTER(c_char_p)),
                ("image_count", c_size_t), *_all(c_char_p, "encoder core register_file"),
                ("_rest", c_uint64 * 6)]


class OpenOptions(ctypes.Structure):
    tag = "ct_open_options"
    _fields_ = [*_all(c_char_p, "buildid_dir symfs vmlinux kallsyms guest_vmlinux"),
                ("binaries", POINTER(c_char_p)), ("binary_count", c_size_t), ("raw", POINTER(RawOptions)),
                ("jobs", c_uint), *_all(c_bool, "strict no_demangle single_pass"),
                *_all(c_void_p, "progress progress_context announce announce_context"),
                ("stack_event", c_char_p), ("source_maps", POINTER(c_char_p)), ("source_map_count", c_size_t),
                ("_rest", c_uint64 * 14)]


class FilterOptions(ctypes.Structure):
    tag = "ct_filter_options"
    _fields_ = [*_all(c_char_p, "time cpus pids tids comms dsos symbols within parent"),
                ("_rest", c_uint64 * 6)]


class SampleOptions(ctypes.Structure):
    tag = "ct_sample_options"
    _fields_ = [("itrace", c_char_p), ("no_itrace", c_bool), ("filter", FilterOptions),
                ("_rest", c_uint64 * 8)]


class Selection(ctypes.Structure):
    tag = "ct_selection"
    _fields_ = [("filter", FilterOptions), ("itrace", c_char_p), ("no_itrace", c_bool), ("weight", c_int),
                ("max_stack", c_uint), ("no_inline", c_bool), ("_rest", c_uint64 * 8)]


class Totals(ctypes.Structure):
    tag = "ct_totals"
    _fields_ = [*_all(c_uint64, "trace_bytes instructions taken_branches exceptions cycles gaps"),
                ("gaps_by_cause", c_uint64 * 16), *_all(c_uint64, "undecoded_bytes missing_binaries"),
                ("_rest", c_uint64 * 8)]


class Loss(ctypes.Structure):
    tag = "ct_loss"
    _fields_ = [*_all(c_int, "kind cause"), ("count", c_uint64), *_all(c_char_p, "binary notice"),
                ("_rest", c_uint64 * 4)]


class CodeAddress(ctypes.Structure):
    tag = "ct_code_address"
    _fields_ = [("binary", c_char_p), ("address", c_uint64), ("symbol", c_char_p),
                ("symbol_offset", c_uint64), ("_rest", c_uint64 * 8)]


class SourceFrame(ctypes.Structure):
    tag = "ct_source_frame"
    _fields_ = [*_all(c_char_p, "function file"), *_all(c_uint32, "line discriminator"),
                ("_rest", c_uint64 * 4)]


ORIGIN = [("time", c_uint64), *_all(c_int32, "pid tid cpu"), *_all(c_uint32, "space comm flags")]


class RangeRow(ctypes.Structure):
    tag = "ct_range_row"
    _fields_ = [*ORIGIN, *_all(c_uint64, "start end"), ("instructions", c_uint32), ("follows_gap", c_bool)]


class CallRow(ctypes.Structure):
    tag = "ct_call_row"
    _fields_ = [*ORIGIN, *_all(c_uint64, "site target duration instructions"), ("depth", c_uint32),
                ("is_whole", c_bool)]


class SampleRow(ctypes.Structure):
    tag = "ct_sample_row"
    _fields_ = [*ORIGIN, *_all(c_uint64, "ip addr period"),
                *_all(c_uint32, "kind event callchain callchain_count branches branch_count")]


class CountedInstruction(ctypes.Structure):
    tag = "ct_counted_instruction"
    _fields_ = _all(c_uint64, "address count taken")


class CountedEdge(ctypes.Structure):
    tag = "ct_counted_edge"
    _fields_ = _all(c_uint64, "source target count")


class CountedBinary(ctypes.Structure):
    tag = "ct_counted_binary"
    _fields_ = [*_all(c_char_p, "path build_id"), ("instructions", c_void_p), ("instruction_count", c_size_t),
                ("edges", c_void_p), ("edge_count", c_size_t)]


class TreeNode(ctypes.Structure):
    tag = "ct_tree_node"
    _fields_ = [("parent", c_size_t), *_all(c_char_p, "name binary unit"), *_all(c_int32, "pid tid"),
                *_all(c_uint64, "self total calls"), ("is_inlined", c_bool)]


_PROTOTYPES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "version": (c_char_p,),
    "gap_cause_name": (c_char_p, c_int),
    "trace_open": (c_void_p, c_char_p, POINTER(OpenOptions), POINTER(ErrorStruct)),
    "trace_close": (None, c_void_p),
    "trace_notice": (c_char_p, c_void_p, c_size_t),
    "trace_loss": (c_bool, c_void_p, c_size_t, POINTER(Loss)),
    "trace_totals": (c_bool, c_void_p, POINTER(Totals), POINTER(ErrorStruct)),
    "trace_space": (c_void_p, c_void_p, c_uint32),
    "trace_text": (c_char_p, c_void_p, c_uint32),
    "space_resolve": (c_bool, c_void_p, c_uint64, POINTER(CodeAddress)),
    "space_source": (c_bool, c_void_p, c_uint64, c_uint, POINTER(SourceFrame)),
    "rows_open": (c_void_p, c_void_p, c_int, POINTER(SampleOptions), POINTER(ErrorStruct)),
    "rows_close": (None, c_void_p),
    "rows_read": (c_bool, c_void_p, c_void_p, c_size_t, c_size_t, POINTER(c_size_t), POINTER(ErrorStruct)),
    "rows_seek": (None, c_void_p, c_uint64),
    "rows_words": (c_void_p, c_void_p, POINTER(c_size_t)),
    "trace_counts": (c_void_p, c_void_p, POINTER(FilterOptions), POINTER(ErrorStruct)),
    "code_counts_free": (None, c_void_p),
    "code_counts_binary": (POINTER(CountedBinary), c_void_p, c_size_t),
    "code_counts_source": (c_bool, c_void_p, c_size_t, c_uint64, c_uint, POINTER(SourceFrame)),
    "trace_call_tree": (c_void_p, c_void_p, POINTER(Selection), POINTER(ErrorStruct)),
    "tree_free": (None, c_void_p),
    "tree_node_at": (POINTER(TreeNode), c_void_p, c_size_t),
}

library = ctypes.CDLL(str(Path(__file__).with_name("_library")))
for _name, (_result, *_arguments) in _PROTOTYPES.items():
    _function = getattr(library, f"ct_{_name}")
    _function.restype, _function.argtypes = _result, _arguments

Status = enum.IntEnum("Status", "USAGE SYSTEM MEMORY FORMAT UNSUPPORTED LIMIT EMPTY CLOSED CANCELLED")


class Error(Exception):
    """A failure in the library. Its text names the cause and the remedy."""

    def __init__(self, message: str, status: Status = Status.USAGE) -> None:
        super().__init__(message)
        self.status = status


def checked(function: Any, *arguments: object) -> Any:
    """Calls a function whose last argument is a ct_error."""
    error = ErrorStruct()
    result = function(*arguments, error)
    if not result:
        raise Error(os.fsdecode(error.message), Status(error.status))
    return result


def encode(text: Optional[Text]) -> Optional[bytes]:
    encoded = None if text is None else os.fsencode(text)
    if encoded and b"\0" in encoded:
        raise ValueError(f"{text!r} holds a null byte")
    return encoded


def encode_all(name: str, texts: Sequence[Text]) -> tuple["ctypes.Array[c_char_p]", int]:
    if isinstance(texts, (str, bytes, os.PathLike)):
        raise TypeError(f"{name} is a list")
    return (c_char_p * len(texts))(*map(encode, texts)), len(texts)


def decode(text: Optional[bytes]) -> Optional[str]:
    return None if text is None else os.fsdecode(text)


def unsigned(name: str, value: int, bits: int = 64) -> int:
    """ctypes would wrap it silently."""
    if not 0 <= value < 1 << bits:
        raise ValueError(f"{name} must be from 0 to {(1 << bits) - 1}, not {value}")
    return int(value)
