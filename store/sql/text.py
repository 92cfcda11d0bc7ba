"""Python values and Arrow types, written as SQL."""

import pyarrow as pa

_SCALAR_TYPES = {
    pa.string(): "VARCHAR",
    pa.large_string(): "VARCHAR",
    pa.binary(): "BLOB",
    pa.bool_(): "BOOLEAN",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
}


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def type_name(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return "TIMESTAMPTZ"
    if pa.types.is_map(kind):
        return f"MAP({type_name(kind.key_type)}, {type_name(kind.item_type)})"
    if pa.types.is_list(kind):
        return f"{type_name(kind.value_type)}[]"
    if pa.types.is_struct(kind):
        return f"STRUCT({', '.join(f'{identifier(f.name)} {type_name(f.type)}' for f in kind)})"
    return _SCALAR_TYPES[kind]


def null_columns(schema: pa.Schema) -> list[str]:
    return [f"NULL::{type_name(field.type)} AS {identifier(field.name)}" for field in schema]


def no_rows(schema: pa.Schema) -> str:
    """A query with these columns and no rows."""
    return f"SELECT {', '.join(null_columns(schema))} WHERE false"
