"""Executed notebooks as linked HTML pages that need no network."""

import json
import re
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from plotly.offline import get_plotlyjs
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from sparsesurg.views.theme import CONFIG

PLOTLY = "application/vnd.plotly.v1+json"
WIDGET = "application/vnd.jupyter.widget-view+json"
POLICY = (
    "default-src 'none'; script-src 'self' file:; style-src 'unsafe-inline'; img-src data: blob:"
)
DRAW = f"""
for (const holder of document.querySelectorAll("[data-figure]")) {{
  const {{data, layout}} = JSON.parse(holder.dataset.figure);
  Plotly.newPlot(holder, data, layout, {json.dumps(CONFIG)});
}}"""
STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #222; max-width: 62rem; margin: auto;
       padding: 0 1rem 4rem; }
nav { position: sticky; top: 0; z-index: 9999; background: white; padding: .7rem 0;
      border-bottom: 1px solid #ddd; }
nav a { margin-right: 1.2rem; } a { color: #0072B2; } a[aria-current] { font-weight: bold; }
pre { font-size: 13px; line-height: 1.4; overflow-x: auto; padding: .6rem .8rem; }
.highlight { background: #f6f7f9; border-radius: 4px; }
blockquote { margin: 1rem 0; padding: .1rem 1rem; border-left: 4px solid #D55E00;
             background: #fdf5ef; }
table { border-collapse: collapse; border: 0; font-size: 14px; margin: 1rem 0; }
th, td { border: 0; border-bottom: 1px solid #e4e4e4; padding: .2rem .6rem;
         text-align: left !important; }
.output { overflow-x: auto; } math[display=block] { margin: 1rem 0; }
"""


def _mathml(tex: str, options: dict[str, Any]) -> str:
    tex = re.sub(r"\\(log|exp)\b", r"\\,\\\1\\,", tex)  # the converter leaves no space round these
    return convert(tex, display="block" if options["display_mode"] else "inline")


MARKDOWN = MarkdownIt("js-default").use(dollarmath_plugin, renderer=_mathml)  # escapes raw HTML


def literal(words: str) -> str:
    """Text that Markdown leaves as it is."""
    return re.sub(r"([^\w\s]|_)", lambda mark: "\\" * mark[0].isascii() + mark[0], words)


def figure_html(figure: Mapping[str, Any]) -> str:
    """A plotly figure's JSON, which the page draws once it has loaded."""
    compact = json.dumps(
        {"data": figure["data"], "layout": figure["layout"]}, separators=(",", ":")
    )
    return f"<div data-figure='{escape(compact, quote=False).replace(chr(39), '&#39;')}'></div>"


def notebook_html(path: Path) -> str:
    """An executed notebook's prose, code and outputs."""
    parts = []
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            parts.append(MARKDOWN.render(source))
        elif cell["execution_count"] is None:  # the notebook was skipped before this cell
            break
        else:
            parts.append(highlight(source, PythonLexer(), HtmlFormatter()))
            parts += [f"<div class='output'>{_output(output)}</div>" for output in cell["outputs"]]
            if any(output["output_type"] == "error" for output in cell["outputs"]):
                break
    return "\n".join(parts)


def write_site(out: Path, front: str, pages: Mapping[str, str]) -> None:
    """index.html, and a page for each notebook under pages/, sharing one copy of plotly."""
    (out / "pages").mkdir(exist_ok=True)
    (out / "pages" / "plotly.min.js").write_text(get_plotlyjs(), "utf-8")
    (out / "pages" / "draw.js").write_text(DRAW)
    places = {"sparsesurg": "index.html"} | {name: f"pages/{name}.html" for name in pages}
    for name, body in {"sparsesurg": front, **pages}.items():
        root = "../" if name in pages else ""
        links = "".join(
            f"<a href='{root}{place}'{' aria-current=page' * (other == name)}>{other}</a>"
            for other, place in places.items()
        )
        (out / places[name]).write_text(
            f"<!doctype html><html lang='en'><meta charset='utf-8'><title>{name}</title>"
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
            "<meta name='viewport' content='width=device-width, initial-scale=1'>"
            f"<style>{HtmlFormatter().get_style_defs('.highlight')}{STYLE}</style>"
            f"<nav>{links}</nav>{body}<script src='{root}pages/plotly.min.js'></script>"
            f"<script src='{root}pages/draw.js'></script></html>",
            "utf-8",
        )


def _output(output: dict[str, Any]) -> str:
    data = output.get("data", {})
    if PLOTLY in data:
        return figure_html(data[PLOTLY])
    if WIDGET in data:  # it needs a kernel
        return ""
    if "text/markdown" in data:
        return MARKDOWN.render("".join(data["text/markdown"]))
    if "text/html" in data:
        return "".join(data["text/html"])
    plain = "".join(data.get("text/plain") or output.get("text", ""))
    if not plain or "To exit: use" in plain:  # IPython's remark on the end of a skipped notebook
        return ""
    return "<pre>" + escape(re.sub(r"\x1b\[[\d;]*m", "", plain)) + "</pre>"
