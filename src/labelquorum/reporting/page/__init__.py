"""The parts of the report. Each module prepares what the template of its name shows."""
