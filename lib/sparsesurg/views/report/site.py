"""The report's pages, filled in from templates/."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from sparsesurg.pipeline import wording
from sparsesurg.pipeline.scoreboard import HEADLINE, verdict
from sparsesurg.study.folder import Study
from sparsesurg.views.report.cases import Case
from sparsesurg.views.report.durations import quartiles
from sparsesurg.views.report.figures import FORMATS, sources_sentence
from sparsesurg.views.report.notebooks import CODE_STYLE, MARKDOWN, Article, read_article
from sparsesurg.views.report.player import DOUBTFUL, Player
from sparsesurg.views.report.runs import Outputs, link
from sparsesurg.views.report.tables import by_tool, with_total
from sparsesurg.views.report.tools import MEASURES
from sparsesurg.views.theme import CONFIG

TEMPLATES = Path(__file__).with_name("templates")
TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400)  # seconds


@dataclass
class Site:
    """Writes in `out`. Links to the runs' files hold once that has become `destination`."""

    out: Path
    destination: Path
    study: Study
    data: str
    runs: Sequence[Outputs]
    questions: Mapping[str, str]  # by notebook
    colours: Mapping[str, Mapping[str, str]]  # by kind and class
    _templates: Environment = field(init=False)

    def __post_init__(self) -> None:
        self._templates = Environment(
            loader=FileSystemLoader(TEMPLATES),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
        )
        self._templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        self._templates.filters |= {
            "breakable": _breakable,
            "clock": wording.clock,
            "counted": wording.counted,
            "metric_words": wording.metric_words,
            "method_words": wording.method_words,
            "task_words": wording.task_words,
            "markdown": lambda words: Markup(MARKDOWN.render(words)),
        }
        self._templates.tests["known"] = pd.notna
        helpers = (by_tool, quartiles, sources_sentence, ticks, verdict, with_total)
        self._templates.globals |= {helper.__name__: helper for helper in helpers}
        self._templates.globals |= {"DOUBTFUL": DOUBTFUL, "FORMATS": FORMATS, "MEASURES": MEASURES}
        self._templates.globals["site"] = self

    @property
    def methods(self) -> list[Outputs]:
        """The runs that have a page, in the order of their questions."""
        return [run for name in self.questions for run in self.runs if run.notebook == name]

    @property
    def remarks(self) -> list[str]:
        """What the runs found doubtful in the study, or withheld."""
        return list(dict.fromkeys(r for run in self.runs for r in run.record.get("remarks", [])))

    def write_front(self, **contents: Any) -> None:
        """index.html, and the style and scripts that all pages share."""
        self._write("index.html", "front.html", **contents)
        pages = self.out / "pages"
        pages.mkdir(exist_ok=True)
        (pages / "style.css").write_text(
            CODE_STYLE + (TEMPLATES / "style.css").read_text("utf-8"), "utf-8"
        )
        for script in ("player.js", "notebook.js"):
            shutil.copyfile(TEMPLATES / script, pages / script)
        if self.methods:
            (pages / "plotly.min.js").write_text(get_plotlyjs(), "utf-8")

    def write_case(self, case: Case, cases: Sequence[Case], most_frames: int) -> None:
        """cases/<video>.html, and the video that it plays."""
        player, name, place = (
            Player(self.study, case, most_frames),
            case.video.name,
            cases.index(case),
        )
        scores = [
            (run, task, rows.pivot_table("value", "method", "metric", sort=False))
            for run in self.runs
            for task, rows in run.per_video[
                (run.per_video.video == name) & run.per_video.metric.isin(HEADLINE)
            ].groupby("task", sort=False)
        ]
        neighbours = {"before": cases[:place][-1:], "after": cases[place + 1 : place + 2]}
        contents = {"case": case, "player": player, "data": player.data(), "scores": scores}
        self._write(f"cases/{name}.html", "case.html", **contents, **neighbours)
        if player.pictured:
            player.write_video(self.out / "cases" / f"{name}.mp4")

    def write_method(self, run: Outputs, figures: Mapping[str, str]) -> None:
        """pages/<notebook>.html: the run's answer and `figures` (by task), then its notebook."""
        executed = run.folder / f"{run.notebook}.ipynb"
        article = read_article(executed) if executed.is_file() else Article()
        contents = {"run": run, "article": article, "figures": figures, "config": CONFIG}
        self._write(f"pages/{run.notebook}.html", "method.html", **contents)

    def _write(self, name: str, template: str, **contents: Any) -> None:
        path, folder = self.out / name, (self.destination / name).parent
        path.parent.mkdir(exist_ok=True)
        page = self._templates.get_template(template).render(
            root="../" if "/" in name else "", link=lambda target: link(target, folder), **contents
        )
        path.write_text(page, "utf-8")


def _breakable(name: str) -> Markup:
    """A name such as CalotTriangleDissection may wrap between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[a-z_])(?=[A-Z])|(?<=_)", name))


def ticks(start: float, end: float) -> list[tuple[float, str]]:
    """Up to ten round times: how far along each is, in per cent, and its clock."""
    step = next((step for step in TICKS if (end - start) / step < 10), TICKS[-1])
    times = (step * n for n in range(int(-(-start // step)), int(end // step) + 1))
    places = ((100 * (t - start) / (end - start), wording.clock(t)) for t in times)
    return [(place, words) for place, words in places if place < 96]  # or it would be cut off
