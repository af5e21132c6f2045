"""`python -m tf2jax_ctrl`."""

import sys

from tf2jax_ctrl._tools.cli import main

if __name__ == "__main__":
    sys.exit(main())
