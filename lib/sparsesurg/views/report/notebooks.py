"""An executed notebook as HTML, with its code folded and its headings listed."""

import json
import re
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

PLOTLY = "application/vnd.plotly.v1+json"
WIDGET = "application/vnd.jupyter.widget-view+json"
TOY_LINES = 4  # a shorter cell stays open, since its printed result would mean nothing alone
CODE_STYLE = HtmlFormatter().get_style_defs(".highlight")


def _mathml(tex: str, options: dict[str, Any]) -> str:
    tex = re.sub(r"\\(log|exp)\b", r"\\,\\\1\\,", tex)  # the converter leaves no space round these
    return convert(tex, display="block" if options["display_mode"] else "inline")


MARKDOWN = MarkdownIt("js-default").use(dollarmath_plugin, renderer=_mathml)  # escapes raw HTML


@dataclass
class Article:
    """A page's body, and its contents: each heading's level, anchor and words."""

    html: str = ""
    contents: list[tuple[str, str, str]] = field(default_factory=list)

    def add_prose(self, source: str) -> None:
        """Markdown. The notebook's title becomes a section, below the page's own."""
        tokens = MARKDOWN.parse(source)
        for token, inner in zip(tokens, [*tokens[1:], None], strict=False):
            if token.tag == "h1":
                token.tag = "h2"
            if token.type == "heading_open" and token.tag in ("h2", "h3") and inner:
                token.attrSet("id", anchor := f"section-{len(self.contents) + 1}")
                words = "".join(child.content for child in inner.children or ())
                self.contents.append((token.tag, anchor, words))
        self.html += MARKDOWN.renderer.render(tokens, MARKDOWN.options, {})

    def add_code(self, source: str, folded: bool = True) -> None:
        """Under the names that it defines."""
        names = ", ".join(re.findall(r"^(?:def|class) (\w+)", source, re.M))
        code = highlight(source, PythonLexer(), HtmlFormatter())
        summary = f"Code: {names}" if names else "Code"
        state = "" if folded else " open"
        self.html += f"<details class='code'{state}><summary>{summary}</summary>{code}</details>"


def read_article(path: Path) -> Article:
    """A notebook's prose, code and outputs, as far as it ran."""
    article, code = Article(), []
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        source, outputs = "".join(cell["source"]), cell.get("outputs", [])
        if cell["cell_type"] == "code":
            if cell["execution_count"] is None:  # the notebook was skipped before this cell
                break
            code.append(source)
        shown = "".join(f"<div class='output'>{h}</div>" for h in map(_output, outputs) if h)
        if code and (shown or cell["cell_type"] == "markdown"):
            whole = "\n\n\n".join(code)
            toy = "<pre>" in shown and whole.count("\n") < TOY_LINES
            article.add_code(whole, folded=not toy)
            code = []
        if cell["cell_type"] == "markdown":
            article.add_prose(source)
        article.html += shown
        if any(output["output_type"] == "error" for output in outputs):
            break
    if code:
        article.add_code("\n\n\n".join(code))
    return article


def _output(output: dict[str, Any]) -> str:
    data = output.get("data", {})
    if PLOTLY in data:
        return _figure(data[PLOTLY])
    if WIDGET in data:  # it needs a kernel
        return ""
    if "text/markdown" in data:
        return MARKDOWN.render("".join(data["text/markdown"]))
    if "text/html" in data:
        html = "".join(data["text/html"])  # a wide table's headers may wrap after an underscore
        return re.sub(r"<th>\w+</th>", lambda header: header[0].replace("_", "_<wbr>"), html)
    if "image/png" in data:
        return f"<img alt='' src='data:image/png;base64,{escape(''.join(data['image/png']))}'>"
    plain = "".join(data.get("text/plain") or output.get("text", ""))
    if not plain or "To exit: use" in plain:  # IPython's remark on the end of a skipped notebook
        return ""
    return "<pre>" + escape(re.sub(r"\x1b\[[\d;]*m", "", plain)) + "</pre>"


def _figure(figure: dict[str, Any]) -> str:
    """A plotly figure's JSON, which the page draws once it is scrolled to."""
    compact = json.dumps({key: figure[key] for key in ("data", "layout")}, separators=(",", ":"))
    quoted = escape(compact, quote=False).replace("'", "&#39;")
    height = int(figure["layout"].get("height", 450))
    return f"<div style='height:{height}px' data-figure='{quoted}'></div>"
