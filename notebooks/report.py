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
# **What should I annotate, and what did the four methods achieve on this study?**
#
# This notebook gathers the runs that lie beside its own output folder into linked HTML pages, which
# open without a network or a kernel. It takes a few seconds.

# %%
import json
from pathlib import Path

import pandas as pd

from sparsesurg import defaults
from sparsesurg.errors import InputError
from sparsesurg.pipeline.budgets import read_budgets
from sparsesurg.pipeline.outputs import read_record, summary
from sparsesurg.pipeline.run import Run
from sparsesurg.pipeline.scoreboard import headline, read_scores
from sparsesurg.views.charts import score_bars
from sparsesurg.views.effort import effort_chart
from sparsesurg.views.report import MARKDOWN, figure_html, literal, notebook_html, write_site
from sparsesurg.views.theme import show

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
# ## What should I annotate?
#
# Each run leaves `budgets.csv`: what its methods reach from each amount of annotation. Points are
# comparable only on the same patients, so each chart keeps the patients that most of them share.

# %%
CHARTS = {
    "Phases": (
        ["phase"],
        "clicks in each training operation",
        "accuracy (fraction)",
        "The scored patients gave no click. With no labels, the clusters are matched to the phases "
        "afterwards, so somebody must still name them. A dense timeline counts as a click on every "
        "sampled frame. No minutes are shown: none were logged, and no paper here gives a rate.",
    ),
    "Masks": (
        ["mask", "mask_fill"],
        "masks drawn or corrected",
        "tool IoU (fraction)",
        "Tool presence is not counted. The keys in the scored videos are interpolated, and scored "
        "on the masks between them; all the other masks are in other patients' videos. "
        "The minutes were not logged here: they use the rate in "
        "*Active Learning for Efficient Annotation of Surgical Videos with Weak Supervision*, of "
        "3.95 minutes to correct a clip of 29 frames.",
    ),
}
MINUTES_A_MASK, CLOSE = 3.953 / 29, 0.05
budgets = read_budgets(list(folders.values())).query("metric != 'jaccard'")


def advice(rows: pd.DataFrame) -> str:
    """The cheapest budget that comes close to the best, for new patients and for the same ones."""
    ours = rows[rows.method == "ours"].sort_values(["amount", "value"], ascending=[True, False])
    said = ""
    if len(taught := ours[ours.task != "mask_fill"]) > 1:
        best = taught.loc[taught.value.idxmax()]
        cheap = taught[taught.value >= best.value - CLOSE].iloc[0]
        said = f"For new patients: **{cheap.labels}**, which takes `ours` to {cheap.value:.2f}. "
        if cheap.labels != best.labels:
            said += f"That is the cheapest within {CLOSE} of its best, "
            said += f"which is {best.value:.2f} ({best.labels}). "
    for row in ours[ours.task == "mask_fill"].itertuples():
        said += f"For videos that you have: **key frames**, which it fills in to {row.value:.2f}."
    return said


def table(rows: pd.DataFrame, effort: str) -> str:
    kinds = rows.method.where(rows.method.isin(["paper", "ours"]), "baseline")
    rows = rows.assign(kind=kinds).rename(columns={"amount": effort, "labels": "annotated"})
    wide = rows.pivot_table("value", [effort, "annotated"], "kind").reset_index()
    wide = wide.filter(["annotated", effort, "baseline", "paper", "ours"])
    if "mask" in effort:
        wide.insert(2, "minutes, at the cited rate", wide[effort] * MINUTES_A_MASK)
    counts = dict.fromkeys(wide.columns.difference([*kinds, "annotated"]), "{:.0f}".format)
    options = {"na_rep": "", "float_format": "{:.2f}".format, "formatters": counts}
    return wide.rename_axis(columns=None).to_html(index=False, **options)


def effort(title: str, tasks: list[str], x: str, y: str, caveat: str) -> str:
    """One chart, with its table and what it says."""
    if (rows := budgets[budgets.task.isin(tasks)].reset_index()).empty:
        return MARKDOWN.render(f"### {title}\n\nNothing was scored.")
    patients = rows.patients.mode()[0]
    others, rows = rows[rows.patients != patients], rows[rows.patients == patients]
    count = patients.count(";") + 1
    figure = effort_chart(
        f"{title}: {count} held-out patient{'s' * (count > 1)} of {run.data}", rows, x, y
    )
    show(figure)
    if len(others):
        caveat += f" Left out, as scored on other patients: {', '.join(others.labels.unique())}."
    said, drawn = MARKDOWN.render(f"### {title}\n\n{advice(rows)}"), json.loads(figure.to_json())
    return said + figure_html(drawn) + table(rows, x) + MARKDOWN.render(caveat)


answer = MARKDOWN.render("## What should I annotate?")
answer += "".join(effort(title, *chart) for title, chart in CHARTS.items())

# %% [markdown]
# ## The pages
#
# Below that, the first page gives each notebook's question and its headline scores, beside the
# baselines. A notebook that had nothing to learn from says which file to add.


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
        scores = headline(read_scores(path.parent)).assign(patients=0)
        tasks = [task for task in scores.task.unique() if task != "anticipation"]  # in minutes
        if figure := score_bars(scores, record["data"], *tasks):
            html += figure_html(json.loads(figure.to_json()))
    return html


front = MARKDOWN.render(
    f"# Results on {literal(run.data)}\n\n`paper` is the published method, `ours` is our best, and "
    "grey ones are baselines and ablations. This is research software, not a medical device."
)
front += answer + "".join(map(section, QUESTIONS))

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

# %% [markdown]
# ## The answer

# %%
scores = "\n".join(summary(folder) for name, folder in folders.items() if name != "features")
(run.out / "summary.txt").write_text(scores + "\n", "utf-8")
run.record("finished", f"Open {Path(out, 'index.html')}")
print(scores)
