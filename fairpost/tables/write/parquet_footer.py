"""A Parquet file's footer, read and written with Apache Thrift.

Names and field ids are those of `parquet.thrift` in apache/parquet-format. The footer is kept field
by field, so that a logical type which is newer than this code survives. Row groups are declared
instead: Thrift's C extension then reads their thousands of chunks quickly, and a field that is not
declared, which might hold an offset, is left behind.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from types import SimpleNamespace
from typing import Any

from thrift.protocol.TBase import TBase
from thrift.protocol.TCompactProtocol import TCompactProtocolAccelerated
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

from fairpost.frozen import frozen

MAGIC = b"PAR1"

Kind = tuple[int, Any]  # a Thrift type, and what Thrift needs to know of its insides
Fields = dict[int, tuple[int, Any]]  # a struct: the type and the value of each field id

_BOOL, _I32, _I64 = ((kind, None) for kind in (TType.BOOL, TType.I32, TType.I64))
_DOUBLE, _BYTES = (TType.DOUBLE, None), (TType.STRING, "BINARY")


def _struct(**fields: Kind | None) -> Kind:
    """The fields stand in the order of their ids, from 1. Those given as None are left behind."""
    spec = [
        kind and (number, kind[0], name, kind[1], None)
        for number, (name, kind) in enumerate(fields.items(), 1)
    ]
    members = {"thrift_spec": (None, *spec), **dict.fromkeys(fields)}
    # Thrift sets the fields one by one or, in older versions, passes them as keywords.
    declared = type("Struct", (SimpleNamespace, TBase), members)
    return TType.STRUCT, [declared, (None, *spec)]


def _list(item: Kind) -> Kind:
    return TType.LIST, (*item, False)


_STATISTICS = _struct(
    max=_BYTES,
    min=_BYTES,
    null_count=_I64,
    distinct_count=_I64,
    max_value=_BYTES,
    min_value=_BYTES,
    is_max_value_exact=_BOOL,
    is_min_value_exact=_BOOL,
    nan_count=_I64,
)
_BOUNDING_BOX = _struct(**{axis + end: _DOUBLE for axis in "xyzm" for end in ("min", "max")})
_COLUMN_META_DATA = _struct(
    type=_I32,
    encodings=_list(_I32),
    path_in_schema=_list(_BYTES),
    codec=_I32,
    num_values=_I64,
    total_uncompressed_size=_I64,
    total_compressed_size=_I64,
    key_value_metadata=_list(_struct(key=_BYTES, value=_BYTES)),
    data_page_offset=_I64,
    index_page_offset=None,
    dictionary_page_offset=_I64,
    statistics=_STATISTICS,
    encoding_stats=_list(_struct(page_type=_I32, encoding=_I32, count=_I32)),
    bloom_filter_offset=_I64,
    bloom_filter_length=_I32,
    size_statistics=_struct(
        unencoded_byte_array_data_bytes=_I64,
        repetition_level_histogram=_list(_I64),
        definition_level_histogram=_list(_I64),
    ),
    geospatial_statistics=_struct(bbox=_BOUNDING_BOX, geospatial_types=_list(_I32)),
)
_COLUMN_CHUNK = _struct(
    file_path=_BYTES,
    file_offset=_I64,
    meta_data=_COLUMN_META_DATA,
    offset_index_offset=_I64,
    offset_index_length=_I32,
    column_index_offset=_I64,
    column_index_length=_I32,
)
_ROW_GROUP = _struct(
    columns=_list(_COLUMN_CHUNK),
    total_byte_size=_I64,
    num_rows=_I64,
    sorting_columns=_list(_struct(column_idx=_I32, descending=_BOOL, nulls_first=_BOOL)),
    file_offset=_I64,
    total_compressed_size=_I64,
    ordinal=None,  # only encryption needs it
)
_OFFSET_INDEX = _struct(
    page_locations=_list(_struct(offset=_I64, compressed_page_size=_I32, first_row_index=_I64)),
    unencoded_byte_array_data_bytes=_list(_I64),
)
_BLOOM_FILTER_HEADER = _struct(num_bytes=_I32)

# The ids of FileMetaData, and the two of SchemaElement that give the tree its shape.
_VERSION, _SCHEMA, _ROWS, _ROW_GROUPS, _METADATA, _CREATED_BY, _ORDERS, _ENCRYPTION = range(1, 9)
_NAME, _CHILDREN = 4, 5

_RECENT_LISTS: deque[tuple[bytes, Any]] = deque(maxlen=4)

_SCALARS = {
    TType.BOOL: "Bool",
    TType.BYTE: "Byte",
    TType.I16: "I16",
    TType.I32: "I32",
    TType.I64: "I64",
    TType.DOUBLE: "Double",
    TType.STRING: "Binary",
}


@frozen
class FooterColumn:
    """A column at the top of the schema. Each of its leaves has a chunk in every row group."""

    elements: Sequence[Fields]  # its tree, depth first
    orders: Sequence[Fields] | None  # how each leaf's statistics are sorted, if the file says

    @property
    def name(self) -> str:
        return self.elements[0][_NAME][1].decode()

    @property
    def leaves(self) -> int:
        return sum(not _children(element) for element in self.elements)


@frozen
class Footer:
    version: int
    root: Fields
    columns: Sequence[FooterColumn]
    row_groups: Sequence[Any]
    metadata: dict[bytes, bytes]
    created_by: bytes
    encrypted: bool = False

    @classmethod
    def read(cls, file: Any) -> Footer:
        end = file.size() - 8
        length = int.from_bytes(file.read_at(4, end), "little")
        fields = _read_fields(_protocol(file.read_at(length, end - length)), top=True)
        root, *elements = _items(fields, _SCHEMA)
        pairs = _items(fields, _METADATA)
        return cls(
            fields[_VERSION][1],
            root,
            list(_columns(elements, _items(fields, _ORDERS))),
            _items(fields, _ROW_GROUPS),
            {pair[1][1]: pair[2][1] if 2 in pair else b"" for pair in pairs},
            fields[_CREATED_BY][1] if _CREATED_BY in fields else b"",
            _ENCRYPTION in fields,
        )

    def places(self) -> dict[str, range]:
        """Where each column's chunks stand in a row group."""
        places, start = {}, 0
        for column in self.columns:
            places[column.name] = range(start, start + column.leaves)
            start += column.leaves
        return places

    def serialize(self) -> bytes:
        """The end of the file: the footer, its length and the magic number."""
        root = self.root | {_CHILDREN: (TType.I32, len(self.columns))}
        pairs = [{1: (TType.STRING, k), 2: (TType.STRING, v)} for k, v in self.metadata.items()]
        fields = {
            _VERSION: (TType.I32, self.version),
            _SCHEMA: _structs([root, *(e for column in self.columns for e in column.elements)]),
            _ROWS: (TType.I64, sum(group.num_rows for group in self.row_groups)),
            _ROW_GROUPS: _structs(self.row_groups),
            _METADATA: _structs(pairs),
            _CREATED_BY: (TType.STRING, self.created_by),
        }
        if all(column.orders for column in self.columns):
            fields[_ORDERS] = _structs([o for column in self.columns for o in column.orders or ()])
        footer = _serialize(fields)
        return footer + len(footer).to_bytes(4, "little") + MAGIC


def shifted_offset_index(index: bytes, shift: int) -> bytes:
    """The index of pages that have moved by this many bytes."""
    pages = _read_declared(_protocol(index), _OFFSET_INDEX)
    for page in pages.page_locations:
        page.offset += shift
    return _serialize(pages)


def bloom_filter_length(file: Any, offset: int) -> int:
    """Older writers give the length only in the filter's own header."""
    protocol = _protocol(file.read_at(256, offset))
    header = _read_declared(protocol, _BLOOM_FILTER_HEADER)
    return protocol.trans.cstringio_buf.tell() + header.num_bytes


def _columns(elements: Sequence[Fields], orders: Sequence[Fields]) -> Iterator[FooterColumn]:
    unused, tree, missing = iter(orders), [], 1
    for element in elements:
        tree.append(element)
        missing += _children(element) - 1
        if not missing:
            yield FooterColumn(tree, list(islice(unused, FooterColumn(tree, None).leaves)) or None)
            tree, missing = [], 1


def _children(element: Fields) -> int:
    return element[_CHILDREN][1] if _CHILDREN in element else 0


def _items(fields: Fields, number: int) -> list[Any]:
    return fields[number][1][1] if number in fields else []


def _structs(items: Sequence[Any]) -> tuple[int, Any]:
    return TType.LIST, (TType.STRUCT, items)


def _protocol(data: bytes | None = None) -> Any:
    return TCompactProtocolAccelerated(TMemoryBuffer(data))


def _read_declared(protocol: Any, kind: Kind) -> Any:
    struct = kind[1][0]()
    struct.read(protocol)
    return struct


def _read_fields(protocol: Any, *, top: bool = False) -> Fields:
    fields = {}
    protocol.readStructBegin()
    while (field := protocol.readFieldBegin())[1] != TType.STOP:
        _, kind, number = field
        if top and number in (_SCHEMA, _ORDERS):
            fields[number] = kind, _read_shared_list(protocol)
        else:
            declared = _ROW_GROUP if top and number == _ROW_GROUPS else None
            fields[number] = kind, _read(protocol, kind, declared)
        protocol.readFieldEnd()
    protocol.readStructEnd()
    return fields


def _read_shared_list(protocol: Any) -> Any:
    """The parts of a folder have the same schema, which is then parsed and held only once."""
    stream = protocol.trans.cstringio_buf
    start = stream.tell()
    for serialized, items in _RECENT_LISTS.copy():
        if stream.read(len(serialized)) == serialized:
            return items
        stream.seek(start)
    items = _read(protocol, TType.LIST, None)
    _RECENT_LISTS.append((stream.getvalue()[start : stream.tell()], items))
    return items


def _read(protocol: Any, kind: int, declared: Kind | None) -> Any:
    if kind == TType.STRUCT:
        return _read_declared(protocol, declared) if declared else _read_fields(protocol)
    if kind != TType.LIST:
        return getattr(protocol, f"read{_SCALARS[kind]}")()
    item, count = protocol.readListBegin()
    items = [_read(protocol, item, declared) for _ in range(count)]
    protocol.readListEnd()
    return item, items


def _serialize(struct: Any) -> bytes:
    protocol = _protocol()
    _write(protocol, TType.STRUCT, struct)
    return protocol.trans.getvalue()


def _write(protocol: Any, kind: int, value: Any) -> None:
    if isinstance(value, TBase):
        value.write(protocol)
    elif kind == TType.STRUCT:
        protocol.writeStructBegin("")
        for number, field in sorted(value.items()):
            protocol.writeFieldBegin("", field[0], number)
            _write(protocol, *field)
            protocol.writeFieldEnd()
        protocol.writeFieldStop()
        protocol.writeStructEnd()
    elif kind == TType.LIST:
        protocol.writeListBegin(value[0], len(value[1]))
        for item in value[1]:
            _write(protocol, value[0], item)
        protocol.writeListEnd()
    else:
        getattr(protocol, f"write{_SCALARS[kind]}")(value)
