"""`python -m slic_jax` is `slic`."""

import sys

from slic_jax.cli.main import main

sys.exit(main())
