"""Records, files, tokens and batches. Nothing here needs a network or TensorFlow."""
