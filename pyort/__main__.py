import sys

from pyort.cli import main

sys.exit(main())
