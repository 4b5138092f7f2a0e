"""Tables that print as text and show in a notebook."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Section:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]  # each a label and then numbers
    note: str

    def cells(self) -> list[list[str]]:
        body = [[str(label), *(f"{x:.6g}" for x in numbers)] for label, *numbers in self.rows]
        return [["", *self.header], *body]

    def text(self) -> str:
        cells = [[" ".join(cell.split()) for cell in row] for row in self.cells()]
        first, *widths = (max(map(len, column)) for column in zip(*cells))
        lines = [
            "  ".join([label.ljust(first), *map(str.rjust, rest, widths)]) for label, *rest in cells
        ]
        return "\n".join([self.title, *lines, self.note]).rstrip()

    def html(self) -> str:
        header, *body = [[html.escape(cell) for cell in row] for row in self.cells()]
        head = "".join(f"<th>{cell}</th>" for cell in header)
        rows = "".join(
            f"<tr><th>{label}</th>{''.join(f'<td>{cell}</td>' for cell in rest)}</tr>"
            for label, *rest in body
        )
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(self.title)}'
            f"</caption><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"
            f"<p>{html.escape(self.note)}</p>"
        )


class Report(str):
    """Text that a notebook shows as tables."""

    _sections: Sequence[Section]

    @classmethod
    def of(cls, *sections: Section) -> Report:
        report = cls("\n\n".join(section.text() for section in sections))
        report._sections = sections
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "".join(section.html() for section in self._sections)
