"""The shipped gin files. They are installed as `slic_jax.gin_configs`."""
