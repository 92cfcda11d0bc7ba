"""Write a query's result as JSON, CSV or Parquet, in flat memory."""

from typing import BinaryIO, TextIO

import duckdb

from tracegrade import jsontext, spreadsheet
from tracegrade.errors import UsageError
from tracegrade.store.sql.queries import Result, explained

_ROW_GROUP_ROWS = 32_768


def write_json(result: Result, file: TextIO) -> None:
    """An array of objects, one on each line."""
    before = "[\n"
    for row in result.rows:
        file.write(before + jsontext.dumps(dict(zip(result.columns, row, strict=True))))
        before = ",\n"
    file.write("\n]\n" if before == ",\n" else "[]\n")


def write_csv(result: Result, file: TextIO) -> None:
    spreadsheet.write_csv(file, result.columns, result.rows)


def write_parquet(connection: duckdb.DuckDBPyConnection, query: str, file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with explained(connection, query):
        relation = connection.sql(query)
        if relation is None:
            raise UsageError("Only a query that gives rows can be written as Parquet.")
        batches = relation.to_arrow_reader(_ROW_GROUP_ROWS)
    try:
        with pq.ParquetWriter(file, batches.schema, compression="zstd") as writer:
            for batch in batches:
                writer.write_batch(batch)
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"Cannot write this result as Parquet: {error}") from None
