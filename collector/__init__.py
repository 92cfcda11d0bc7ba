"""OTLP in: transports, decoding and redaction."""
