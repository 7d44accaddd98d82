"""The tables, metrics, summary and report that end a run."""
