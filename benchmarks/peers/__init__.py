"""Phoenix, MLflow and ragas beside tracegrade, on the same load in the same run."""
