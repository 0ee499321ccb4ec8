"""pyarrow's arrays and tables: by values, and not by the buffers and offsets that hold them."""

from typing import Any

from .._snapshot.parts import ITEMS, Adapter, Label, Pairs, Parts, Text


def _array(array: Any) -> Parts:
    parts: Parts = {Label("type"): array.type}
    if hasattr(array, "chunks"):
        return parts | {Label("chunks"): array.chunks}
    if hasattr(array, "dictionary"):
        return parts | {Label("indices"): array.indices, Label("dictionary"): array.dictionary}
    if hasattr(array.type, "unit"):  # Python's own dates stop at microseconds
        array = array.view(f"int{array.type.bit_width}")
    return parts | {ITEMS: array.to_pylist()}


def _table(table: Any) -> Parts:
    return {Label("schema"): table.schema, ITEMS: Pairs(table.column_names, table.columns)}


def _schema(schema: Any) -> Parts:
    return {Label("metadata"): schema.metadata, ITEMS: list(schema)}


def _type(kind: Any) -> Parts:
    fields = [kind.field(index) for index in range(kind.num_fields)]
    return {Label("name"): Text(kind), Label("fields"): fields}


def _field(field: Any) -> Parts:
    return {Label(name): getattr(field, name) for name in ("name", "type", "nullable", "metadata")}


ADAPTERS = {
    f"pyarrow.lib.{name}": Adapter(parts, mutable=False, owned=False)
    for name, parts in {
        "Array": _array,
        "ChunkedArray": _array,
        "Table": _table,
        "RecordBatch": _table,
        "Schema": _schema,
        "Field": _field,
        "DataType": _type,
        "Buffer": lambda buffer: {Label("to_pybytes()"): buffer.to_pybytes()},
    }.items()
}
