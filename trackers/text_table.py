"""A table of plain text for a terminal, HTML or LaTeX, which never lets a cell act as markup."""

import re
from dataclasses import dataclass
from html import escape

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_LATEX_CHARACTERS = 84  # what fits across a page of the article class, in \footnotesize
_LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    # After a line break, these would be read as its arguments.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)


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

    def latex(self, label: str) -> str:
        """A float that needs only booktabs. The longest cells wrap, so that it fits a page's width."""
        lengths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        room = _LATEX_CHARACTERS - 2 * (len(lengths) - 1)
        widest = max(cap for cap in range(room + 1) if sum(min(cap, each) for each in lengths) <= room)
        header, *rows = (_latex_row(row, widest) for row in (self.header, *self.rows))
        lines = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}",
            rf"\caption{{{_latex(f'{self.title}. {self.note}'.strip())}}}",
            rf"\label{{{label}}}",
            rf"\begin{{tabular}}{{@{{}}{'l' * len(lengths)}@{{}}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def _latex_row(cells: list[str], widest: int) -> str:
    def wrapped(cell: str) -> str:
        # A SPEC has no spaces to break at.
        text = re.sub(r"([,:/=])(?=[A-Za-z])", r"\1\\allowbreak{}", _latex(cell))
        return rf"\parbox[t]{{{0.46 * widest:.1f}em}}{{\raggedright {text}\strut}}"

    return " & ".join(wrapped(cell) if len(cell) > widest else _latex(cell) for cell in cells) + r" \\"


def _latex(text: str) -> str:
    printable = "".join(char if char.isprintable() else " " for char in text)
    escaped = printable.translate(_LATEX_ESCAPES).replace("--", "-{}-{}")
    signed = re.sub(r"(^| |\{\[\})-(?=\d)", r"\1$-$", escaped)
    return re.sub(r"(?<=\d), (?=[\d$])", ",~", signed)  # an interval stays on one line


def _html_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"
