"""Hands the columns that the extension fills to pyarrow's Parquet writer."""

from __future__ import annotations

import io
from typing import Any

from opscope import _core
from opscope._extras import require

VERSION_KEY = "opscope.schema_version"

# Their count, their offsets and their bytes.
Texts = tuple[int, bytes, bytes]
# Its name, a bit for each row that has a value, the values, and for texts their dictionary.
Column = tuple[str, bytes, bytes, Texts | None]


class ParquetEncoder:
    """Each method returns the next bytes of the file."""

    def __init__(self, extra: str = "parquet", purpose: str = "Parquet") -> None:
        self._arrow = require("pyarrow", extra, purpose)
        self._parquet = require("pyarrow.parquet", extra, purpose)
        self._sink = io.BytesIO()
        self._writer: Any = None

    def add(self, rows: int, columns: list[Column]) -> bytes:
        names = [column[0] for column in columns]
        batch = self._arrow.record_batch([self._array(rows, *it[1:]) for it in columns], names)
        if self._writer is None:
            ascending = ["start_ns", "launch_ns", "correlation", "live_bytes"]
            self._writer = self._parquet.ParquetWriter(
                self._sink,
                batch.schema,
                compression="zstd",
                use_dictionary=[name for name, *_, texts in columns if texts is not None],
                column_encoding=dict.fromkeys(ascending, "DELTA_BINARY_PACKED"),
                store_schema=False,  # So that readers see strings, not Arrow's dictionaries.
            )
        self._writer.write_batch(batch)
        return self._drain()

    def close(self) -> bytes:
        self._writer.add_key_value_metadata({VERSION_KEY: str(_core.EVENT_SCHEMA_VERSION)})
        self._writer.close()
        return self._drain()

    def _array(self, rows: int, present: bytes, values: bytes, texts: Texts | None) -> Any:
        arrow = self._arrow
        buffers = [arrow.py_buffer(present), arrow.py_buffer(values)]
        if texts is None:
            return arrow.Array.from_buffers(arrow.int64(), rows, buffers)
        codes = arrow.Array.from_buffers(arrow.int32(), rows, buffers)
        buffers = [None, arrow.py_buffer(texts[1]), arrow.py_buffer(texts[2])]
        dictionary = arrow.Array.from_buffers(arrow.large_string(), texts[0], buffers)
        return arrow.DictionaryArray.from_arrays(codes, dictionary)

    def _drain(self) -> bytes:
        written = self._sink.getvalue()
        self._sink.seek(0)
        self._sink.truncate()
        return written
