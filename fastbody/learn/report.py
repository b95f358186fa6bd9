"""Builds one HTML page that needs no other file, no network and no script."""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text

import fastbody

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"
WIDTH_INCHES = 10.0

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.7rem; line-height: 1.2; } h2 { font-size: 1.25rem; margin: 2.2rem 0 .5rem; }
p, figcaption { max-width: 48rem; } h1, p, dd { overflow-wrap: anywhere; }
.notice { border-left: 4px solid #E69F00; background: #fff7e6; padding: .6rem 1rem; }
.scroll { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #d8dee4; text-align: right; }
td { white-space: nowrap; } th { vertical-align: bottom; } .text { text-align: left; }
td.text { white-space: normal; } thead th { border-bottom: 2px solid #57606a; }
dl { display: grid; grid-template-columns: fit-content(40%) 1fr; gap: .2rem 1.2rem; }
dd { margin: 0; } dt, figcaption, footer { color: #57606a; }
figure { margin: 1.2rem 0; } img { max-width: 100%; }
figcaption, footer { font-size: .9rem; } footer { margin-top: 3rem; }
"""


def new_figure(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Any]]:
    """A figure as wide as the page and `height` inches tall, and its axes, row by row."""
    figure = Figure((WIDTH_INCHES, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_prop_cycle(color=COLOURS)
        axis.tick_params(labelsize=9)
    return figure, axes


class Report:
    """Add to it from top to bottom. All text is escaped."""

    def __init__(self, title: str) -> None:
        self._title, self._parts = escape(title), list[str]()

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def notice(self, text: str) -> None:
        """A paragraph that no reader should miss."""
        self._parts.append(f'<p class="notice">{escape(text)}</p>')

    def facts(self, facts: Mapping[str, object]) -> None:
        items = (f"<dt>{escape(k)}</dt><dd>{escape(str(v))}</dd>" for k, v in facts.items())
        self._parts.append(f"<dl>{''.join(items)}</dl>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]], digits: int = 1) -> None:
        """Floats get `digits` decimals; None and NaN are blank. Columns of words align left."""
        cells = [[_cell(value, digits) for value in row] for row in rows]
        styles = [
            ' class="text"' * (not i or any(row[i][:1].isalpha() for row in cells))
            for i in range(len(header))
        ]

        def line(tag: str, texts: Sequence[str]) -> str:
            pairs = zip(styles, texts, strict=True)
            return f"<tr>{''.join(f'<{tag}{s}>{escape(t)}</{tag}>' for s, t in pairs)}</tr>"

        head, body = line("th", header), "\n".join(line("td", row) for row in cells)
        self._parts.append(
            f'<div class="scroll"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
        )

    def figure(self, figure: Figure, caption: str) -> None:
        for text in figure.findobj(Text):
            if "\\mathdefault" not in text.get_text():  # else a dollar sign would start a formula
                text.set_parse_math(False)
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=130, metadata={"Software": None})
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        self._parts.append(
            f'<figure><img src="{source}" alt="{escape(caption)}">'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
        )

    def html(self) -> str:
        lines = [
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{self._title}</title><style>{_STYLE}</style></head>",
            f"<body><h1>{self._title}</h1>",
            *self._parts,
            f"<footer>Made by fastbody {fastbody.__version__}.</footer></body></html>\n",
        ]
        return "\n".join(lines)


def _cell(value: Any, digits: int) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if hasattr(value, "__index__"):
        return f"{value:,}"
    return f"{value:z,.{digits}f}" if math.isfinite(value) else ""
