"""OTLP in and out: transports, decoding, redaction."""

from tracegrade.collector.importing import Imported, import_files
from tracegrade.collector.ingestion import Ingested, decode, ingest
from tracegrade.collector.redaction import Redaction

__all__ = ["Imported", "Ingested", "Redaction", "decode", "import_files", "ingest"]
