"""One train step, one loop and one checkpointer, for every objective."""
