"""`python -m ponder` is the `ponder` command."""

from ponder.cli.main import main

main()
