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
# **What happened in each operation, which need review, and what should I annotate next?**
#
# This notebook gathers the runs that lie beside its own output folder into linked pages, which open
# from the disk without a network, and into the tables and figures for a paper. The first time, it
# decodes every video once, for the players. After that it takes seconds.

# %%
from pathlib import Path

from sparsesurg import defaults
from sparsesurg.pipeline.budgets import read_budgets
from sparsesurg.pipeline.outputs import summary
from sparsesurg.pipeline.run import Run
from sparsesurg.pipeline.settings import Whole
from sparsesurg.progress import progress
from sparsesurg.study.folder import groups
from sparsesurg.views.bars import bars_of_scores
from sparsesurg.views.report.cases import KINDS, gather, palettes
from sparsesurg.views.report.durations import measure
from sparsesurg.views.report.effort import efforts
from sparsesurg.views.report.figures import save_bars, save_cases, save_durations
from sparsesurg.views.report.runs import find_runs
from sparsesurg.views.report.site import Site
from sparsesurg.views.report.tables import write_durations, write_tools
from sparsesurg.views.report.tools import tool_usage

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("report")
runs: str = ""  # a run, or the folder that holds the runs; by default, the one that holds `out`
group_by: str = ""  # a column of videos.csv, such as the surgeon: each value gets its own medians
annotations: bool = True  # a person's timeline of a whole operation replaces the model's durations
player_frames: Whole = 3600  # that a case's player shows, beside its key frames; 0 for no players

# %%
run = Run("report", globals())
settings = run.settings
QUESTIONS = {
    "features": "What does a frozen encoder see?",
    "tasot": "With no labels, what are the phases and steps?",
    "timestamps": "With one click per phase, what is every frame's phase?",
    "active_masks": "With tool presence and a few corrections, where are the tools?",
    "surgmint": "With key-frame masks and timelines, what is in the whole scene?",
}
root = Path(settings.runs).expanduser() if settings.runs else run.destination.parent
outputs = find_runs(root, run.study, run.data, QUESTIONS)
cases = gather(run.study, outputs)
colours = palettes(run.study, cases)
site = Site(run.out, run.destination, run.study, run.data, outputs, QUESTIONS, colours)
run.lap("read")

# %% [markdown]
# ## Durations and tools
#
# A case's timeline is that of `timestamps`, or else of `sparsesurg predict`, `surgmint` or `tasot`.
# Medians and quartiles are over the operations in which a phase occurs. Tools are measured where a
# run has left tracks.

# %%
grouped = groups(run.study, settings.group_by)
members = {name: [video.name for video in videos] for name, videos in sorted(grouped.items())}
measured = (measure(cases, kind, list(colours[kind]), settings.annotations) for kind in KINDS)
durations = [table for table in measured if table]
files = {table.kind: write_durations(run.out, table, members) for table in durations}
usage = tool_usage(cases)
if len(usage):
    files["tools"] = write_tools(run.out, usage, members)

figures = run.out / "figures"
for table in durations:
    kind = table.kind
    save_cases(figures / f"{kind}_timelines", table, colours[kind], run.data)
    save_durations(figures / f"{kind}_durations", table, colours[kind], members, run.data)
run.lap("durations")

# %% [markdown]
# ## The first page
#
# Each run leaves `budgets.csv`: what its methods reach from each amount of annotation. Below the
# operations, that says what more annotation would buy.

# %%
charts = efforts(read_budgets([output.folder for output in outputs]), run.data)
for chart in charts:
    save_bars(figures / f"effort_{chart.task}", chart.bars)
site.write_front(
    cases=cases, durations=durations, usage=usage, groups=members, files=files, efforts=charts
)

# %% [markdown]
# ## A page for each method
#
# It opens with the run's scores. The executed notebook follows, with its mathematics as MathML.

# %%
for output in site.methods:
    names = {}
    if output.scores is not None:
        for task, rows in output.scores.groupby("task", sort=False):
            names[task] = f"{output.notebook}_{task}"
            save_bars(figures / names[task], bars_of_scores(rows, run.data))
    site.write_method(output, names)
run.lap("methods")

# %% [markdown]
# ## A page for each case
#
# Its pictures pass the same gate as all others, so what may be outside the body is withheld.

# %%
for case in progress(cases, "cases"):
    site.write_case(case, cases, settings.player_frames)
run.lap("cases")

# %% [markdown]
# ## The answer

# %%
scores = "\n".join(summary(output.folder) for output in outputs if output.notebook != "features")
(run.out / "summary.txt").write_text(scores + "\n", "utf-8")
run.record("finished", f"Open {Path(settings.out, 'index.html')}")
print(scores)
