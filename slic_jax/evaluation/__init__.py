"""Measures summaries: words, ROUGE and win rates, with intervals."""
