"""Rows in columns."""

from collections.abc import Sequence

import click

from ponder.core.terminal import plain


def print_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [[" ".join(plain(cell).split()) for cell in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
