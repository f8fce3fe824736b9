# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The report
#
# **What did the four methods achieve on this study?** This notebook gathers the runs that lie
# beside its own output folder into linked HTML pages, which open without a network or a kernel.
# It takes a few seconds.

# %%
import json
from pathlib import Path

from sparsesurg import defaults
from sparsesurg.errors import InputError
from sparsesurg.metrics.scoreboard import headline, read_scores
from sparsesurg.pipeline.outputs import read_record, summary
from sparsesurg.pipeline.run import Run
from sparsesurg.views.charts import score_bars
from sparsesurg.views.report import MARKDOWN, figure_html, literal, notebook_html, write_site

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("report")
runs: str = ""  # the folder that holds the runs; by default, the one that holds `out`

# %%
run = Run("report", globals())
QUESTIONS = {
    "features": "What does a frozen encoder see?",
    "tasot": "With no labels, what are the phases and steps?",
    "timestamps": "With one click per phase, what is every frame's phase?",
    "active_masks": "With tool presence and a few corrections, where are the tools?",
    "surgmint": "With key-frame masks and timelines, what is in the whole scene?",
}
root = Path(runs).expanduser() if runs else run.destination.parent
records = {path.parent: read_record(path.parent) for path in sorted(root.glob("*/run.json"))}
folders = {
    record["notebook"]: folder
    for folder, record in sorted(records.items(), key=lambda item: item[0].name in QUESTIONS)
    if record["notebook"] in QUESTIONS and record["data"] == run.data
    if record["status"] != "unfinished"
}  # of several runs of a notebook, the one that is named after it wins
folders = {name: folders[name] for name in QUESTIONS if name in folders}
if not folders:
    raise InputError(f"{root} holds no run on {run.data}. Run a notebook there, or set `runs`.")

# %% [markdown]
# The first page gives each notebook's question and its headline scores, beside the baselines. A
# notebook that had nothing to learn from says which file to add.


# %%
def section(name: str) -> str:
    """One notebook's part of the first page."""
    if name not in folders:
        return MARKDOWN.render(f"## {name}: {QUESTIONS[name]}\n\nNot run.")
    record, path = records[folders[name]], folders[name] / "scores.csv"
    text = f"## [{name}](pages/{name}.html): {QUESTIONS[name]}\n\n"
    if record["status"] != "finished":
        return MARKDOWN.render(f"{text}**{record['status'].capitalize()}.** {record['note']}")
    html = MARKDOWN.render(f"{text}{literal(record['note'])} ({record['seconds']:.0f} s)")
    if path.is_file():
        scores = headline(read_scores(path.parent))
        tasks = [task for task in scores.task.unique() if task != "anticipation"]  # in minutes
        if figure := score_bars(scores, record["data"], *tasks):
            html += figure_html(json.loads(figure.to_json()))
    return html


front = MARKDOWN.render(
    f"# Results on {literal(run.data)}\n\n`paper` is the published method, `ours` is our best, and "
    "grey bars are baselines and ablations. This is research software, not a medical device."
)
front += "".join(map(section, QUESTIONS))

# %% [markdown]
# Each notebook's page is its executed self. All share one copy of plotly, and their mathematics is
# MathML, so nothing is fetched.

# %%
executed = {name: folder / f"{name}.ipynb" for name, folder in folders.items()}
pages = {
    name: notebook_html(path) if path.is_file() else "<p>This run saved no executed notebook.</p>"
    for name, path in executed.items()
}
write_site(run.out, front, pages)
scores = "\n".join(summary(folder) for name, folder in folders.items() if name != "features")
(run.out / "summary.txt").write_text(scores + "\n", "utf-8")
run.record("finished", f"Open {Path(out, 'index.html')}")
print(scores)
