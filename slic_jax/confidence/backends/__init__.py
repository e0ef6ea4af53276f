"""Language models behind one interface: our T5, and OpenAI-compatible endpoints."""
