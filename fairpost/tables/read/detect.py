"""What a file or a pipe holds, told from its first bytes and never from its name."""

import re
import shutil
import tempfile
import weakref
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyarrow import fs

from fairpost.errors import FairpostError
from fairpost.tables.read.arrow import ArrowPart
from fairpost.tables.read.parquet import ParquetPart
from fairpost.tables.read.parts import FilePart

_HEAD = 1 << 12
_COMPRESSED_HEAD = 1 << 21  # bzip2 gives nothing before the end of a block, of up to 900 kB
_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2",
    rb"\x04\x22\x4d\x18": "lz4",
}
_PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1\0\0", b"\xff\xff\xff\xff"
_EXPORT = "Export the rows as Parquet, CSV, JSON Lines or Arrow."
_UNPACK = "Unpack it first, or pipe the rows in."
_OTHERS = (
    (rb"PK\x03\x04.*opendocument", "an OpenDocument workbook", _EXPORT),
    (rb"PK\x03\x04.*(\[Content_Types\]|xl/|docProps/|_rels/)", "an Excel workbook (xlsx)", _EXPORT),
    (rb"PK\x03\x04.{26}[^\0]*\.npy", "a NumPy archive (npz)", _EXPORT),
    (rb"PK\x03\x04", "a zip file or a workbook", _UNPACK),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook (xls, or with a password)", _EXPORT),
    (rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01[\0\x01]", "a Stata file (dta)", _EXPORT),
    (rb"\0{12}\xc2\xea\x81\x60", "a SAS data set (sas7bdat)", _EXPORT),
    (rb"HEADER RECORD\*{7}LIB|\*\*COMPRESSED\*\* ", "a SAS transport file (xpt)", _EXPORT),
    (rb"\$FL[23]@\(#\)", "an SPSS file (sav)", _EXPORT),
    (rb".{40}ASCII SPSS PORT FILE", "an SPSS portable file (por)", _EXPORT),
    (rb"ORC.*\0", "an ORC file", _EXPORT),
    (rb"Obj\x01", "an Avro file", _EXPORT),
    (rb"SQLite format 3\0", "a SQLite database", _EXPORT),
    (rb".{8}DUCK[^ -~]\0", "a DuckDB database", _EXPORT),
    (rb"\0\x01\0\0Standard (Jet|ACE) DB", "an Access database", _EXPORT),
    (rb"\x80[\x02-\x05]", "a Python pickle", _EXPORT),
    (rb"\x93NUMPY", "a NumPy array (npy)", _EXPORT),
    (rb"\x89HDF\r\n", "an HDF5 file", _EXPORT),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _EXPORT),
    (rb"RD[XAB][23]\n|X\n\0\0\0[\x02\x03]", "an R data file (rds or RData)", _EXPORT),
    (rb"FEA1\0", "a Feather file of version 1", _EXPORT),
    (rb"PARE[^ -~\t\r\n]", "encrypted Parquet", "Decrypt it first."),
    (rb"%PDF-\d", "a PDF document", _EXPORT),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype html|html)", "an XML or HTML document", _EXPORT),
    (
        rb"(\xef\xbb\xbf)?\s*\[\s*\{",
        "a JSON array",
        "Put each row on a line of its own, as `jq -c '.[]'` does.",
    ),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file with `git lfs pull`."),
    (rb"\xfd7zXZ\0", "compressed with xz", _UNPACK),
    (rb"\xff\x06\0\0sNaPpY", "compressed with Snappy", _UNPACK),
    (rb"7z\xbc\xaf\x27\x1c", "a 7z archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb".{257}ustar(\0| +\0)", "a tar archive", _UNPACK),
)


def file_part(name: str, filesystem: Any, path: str, encoding: str) -> FilePart:
    with filesystem.open_input_file(path) as file:
        head = file.read(_HEAD)
        if compression := _compression(head):
            head = _unpacked(head + file.read(_COMPRESSED_HEAD), compression)
    if head.startswith(_ARROW_STREAM):
        return ArrowPart(name, filesystem, path, True, compression)
    if compression and head.startswith((_PARQUET, _ARROW_FILE)):
        raise FairpostError(f"{name} is Parquet or Arrow within {compression}. {_UNPACK}")
    if head.startswith(_PARQUET):
        return ParquetPart(name, filesystem, path)
    if head.startswith(_ARROW_FILE):
        return ArrowPart(name, filesystem, path, False)
    _refuse_others(name, head)
    if _is_json(head, encoding):
        from fairpost.tables.read.json_lines import JsonLinesPart

        return JsonLinesPart(name, filesystem, path, encoding, compression)
    from fairpost.tables.read.csv import CsvPart

    return CsvPart(name, filesystem, path, encoding, compression)


def stream_part(name: str, stream: Any, encoding: str) -> FilePart:
    from fairpost.tables.read.csv import Rewound, StreamPart

    head = taken = stream.read(_HEAD)
    if compression := _compression(head):
        taken += stream.read(_COMPRESSED_HEAD)
        head = _unpacked(taken, compression)
    _refuse_others(name, head)
    if not (head.startswith((_PARQUET, _ARROW_FILE, _ARROW_STREAM)) or _is_json(head, encoding)):
        return StreamPart(name, None, "", encoding, compression, Rewound(taken, stream))
    # These keep their index at the end, or may bring a new column there, so all must arrive first.
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(Rewound(taken, stream), spool)
    spool.flush()
    # The file has no name, so not even a kill leaves the rows behind.
    part = file_part(name, fs.LocalFileSystem(), f"/dev/fd/{spool.fileno()}", encoding)
    weakref.finalize(part, spool.close)
    return part


def _compression(head: bytes) -> str | None:
    return next((codec for start, codec in _COMPRESSIONS.items() if re.match(start, head)), None)


def _unpacked(head: bytes, compression: str) -> bytes:
    """A damaged head unpacks to nothing, and the reader will then say why."""
    with suppress(pa.ArrowException, OSError):
        return pa.input_stream(pa.BufferReader(head), compression).read(_HEAD)
    return b""


def _is_json(head: bytes, encoding: str) -> bool:
    return bool(re.match(r'\ufeff?\s*\{\s*["}]', head.decode(encoding, "ignore")))


def _refuse_others(name: str, head: bytes) -> None:
    for start, what, way_out in _OTHERS:
        if re.match(start, head, re.DOTALL):
            raise FairpostError(f"{name} is {what}, which fairpost does not read. {way_out}")
