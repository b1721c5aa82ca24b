"""`python -m hfplug` is the `hfplug` command."""

import sys

from hfplug.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
