"""The `slic` command: it parses flags and gin, calls one function, and prints."""
