"""The run directory, and a stage runner that knows no particular stage."""
