"""Hardware branch trace as data: coretrail.open(path).totals().instructions. See library.md."""
from ._native import Error, Status
from ._native import library as _library
from ._rows import Batch, Cursor
from ._trace import BinaryCounts, Trace
from ._values import Code, Filter, Flags, Frame, Loss, LossKind, Node, Raw, SampleKind, Totals, Weight

__all__ = ["Batch", "BinaryCounts", "Code", "Cursor", "Error", "Filter", "Flags", "Frame", "Loss", "LossKind",
           "Node", "Raw", "SampleKind", "Status", "Totals", "Trace", "Weight", "open"]
__version__: str = _library.ct_version().decode()

open = Trace
