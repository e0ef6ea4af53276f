"""SLiC-HF: the stages, and the run that wires them together."""
