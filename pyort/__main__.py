"""Lets `python -m pyort` stand for the `pyort` command."""

import sys

from pyort.cli import main

sys.exit(main())
