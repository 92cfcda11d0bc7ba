"""Rows and usage from tracegrade."""

from asking import DATA, report

from tracegrade.extractors import extract_rows
from tracegrade.store import connect

BY_MODEL = """
SELECT model, sum(input_tokens), sum(output_tokens), quantile_cont(duration_ms, 0.95)
FROM model_calls GROUP BY ALL
"""
connection = connect(DATA)


def rows():
    batches = extract_rows(DATA)
    return [[row.input, row.output, "\n\n".join(row.context)] for rows in batches for row in rows]


def usage():
    return connection.execute(BY_MODEL).fetchall()


report(rows={"": rows}, usage={"": usage}, usage_in_sql={"": usage})
