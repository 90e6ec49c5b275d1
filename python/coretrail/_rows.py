"""Batches of rows, and the cursors that give them."""
import ctypes
import weakref
from typing import TYPE_CHECKING, Any, Iterator, Optional

from ._native import CallRow, RangeRow, SampleOptions, SampleRow, checked, library, unsigned

if TYPE_CHECKING:
    from numpy.typing import NDArray

ROW_TYPES = (RangeRow, CallRow, SampleRow)


class Batch:
    """Rows with the fields of their C struct. It stays valid when its cursor and trace have gone.

    `numpy.asarray(batch)` and `batch["field"]` are views of it. Iterating needs no NumPy."""

    def __init__(self, rows: "ctypes.Array[Any]", words: bytes = b"") -> None:
        self._rows = rows
        self._words = memoryview(words).cast("Q")

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._rows)

    def __array__(self, dtype: Any = None, copy: Optional[bool] = None) -> "NDArray[Any]":
        import numpy
        view: "NDArray[Any]" = numpy.frombuffer(memoryview(self._rows), _dtype(self._rows._type_))
        return view.astype(view.dtype if dtype is None else dtype, copy=bool(copy))

    def __getitem__(self, field: str) -> "NDArray[Any]":
        column: "NDArray[Any]" = self.__array__()[field]
        return column

    def callchain(self, index: int) -> list[int]:
        """A sample's addresses, newest first."""
        row = self._rows[index]
        return list(self._words[row.callchain:row.callchain + row.callchain_count])

    def branches(self, index: int) -> list[tuple[int, int, int]]:
        """A sample's branch stack as source, target and flags, newest first."""
        row = self._rows[index]
        words = self._words[row.branches:row.branches + 3 * row.branch_count]
        return list(zip(words[0::3], words[1::3], words[2::3]))


_dtypes: dict[type, Any] = {}


def _dtype(row_type: type) -> Any:
    import numpy
    if row_type not in _dtypes:
        _dtypes[row_type] = numpy.dtype(row_type)
    return _dtypes[row_type]


class Cursor:
    """An iterator of batches. From its first batch until its end, nothing else may decode the trace."""

    def __init__(self, trace: object, handle: int, row_type: Any, options: SampleOptions, size: int) -> None:
        if not 0 < size < 1 << 32:
            raise ValueError(f"batch_size must be from 1 to {(1 << 32) - 1}, not {size}")
        self._handle = checked(library.ct_rows_open, handle, ROW_TYPES.index(row_type), options)
        self._row_type, self._size = row_type, size
        self._closer = weakref.finalize(self, _close, self._handle, trace, options)

    def _open_handle(self) -> int:
        if not self._closer.alive:
            raise ValueError("the cursor is closed")
        return int(self._handle)

    def __iter__(self) -> "Cursor":
        return self

    def __next__(self) -> Batch:
        handle, count = self._open_handle(), ctypes.c_size_t()
        memory = (self._row_type * self._size)()
        checked(library.ct_rows_read, handle, memory, ctypes.sizeof(self._row_type), self._size, count)
        if not count.value:
            raise StopIteration
        rows = (self._row_type * count.value).from_buffer(memory)
        words = library.ct_rows_words(handle, count)
        return Batch(rows, ctypes.string_at(words, 8 * count.value) if count.value else b"")

    def seek(self, time: int) -> "Cursor":
        """The rows from now on are all those with this time or a later one."""
        library.ct_rows_seek(self._open_handle(), unsigned("time", time))
        return self

    def close(self) -> None:
        self._closer()

    def __enter__(self) -> "Cursor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _close(handle: int, *kept_alive: object) -> None:
    library.ct_rows_close(handle)
