"""Regenerates the shipped table of models: `python scripts/generate_table.py [FILE or URL]`."""

import sys

from ponder.catalog.refresh import refresh
from ponder.catalog.rules import DATA
from ponder.catalog.table import ORIGIN

if __name__ == "__main__":
    print(refresh(sys.argv[1] if len(sys.argv) > 1 else ORIGIN, DATA))
