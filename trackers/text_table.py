"""A table of plain text that shows itself in a terminal or as HTML, and never lets a cell act as markup."""

from dataclasses import dataclass
from html import escape

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def print(self, console: Console) -> None:
        # Text, not str: rich would read brackets in a user's name as markup.
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for heading in self.header:
            grid.add_column(Text(heading), overflow="fold")
        for row in self.rows:
            grid.add_row(*map(Text, row))
        console.print(Text(f"\n{self.title}", style="bold"))
        console.print(grid)
        if self.note:
            console.print(Text(self.note, style="dim"))

    def html(self) -> str:
        """The table and its note; the page places the title."""
        rows = _html_row("th", self.header) + "".join(_html_row("td", row) for row in self.rows)
        note = f'<p class="note">{escape(self.note)}</p>' if self.note else ""
        return f'<div class="scroll"><table>\n{rows}</table></div>{note}'


def _html_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"
