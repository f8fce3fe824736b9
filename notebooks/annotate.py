# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Annotate
#
# **Where does a surgeon's time go?** Into these editors. Set `study` below and run all the cells in
# JupyterLab. Every change is on the disk as soon as it is made, so the kernel can be restarted at
# any time. A label file that was there before is first copied to `.originals/` beside it.
#
# Left as it is, this notebook practises on a copy of the synthetic phantom.

# %%
from pathlib import Path

from sparsesurg import defaults
from sparsesurg.annotation.masks import MaskEditor
from sparsesurg.annotation.opening import open_to_annotate
from sparsesurg.annotation.timelines import TimelineEditor
from sparsesurg.pipeline.settings import Positive
from sparsesurg.study.folder import open_study
from sparsesurg.study.state import state_folder

# %% tags=["parameters"]
study: str = defaults.STUDY
state: str = ""  # where drafts and rounds are kept; by default, state/<the study's name>
phases: str = ""  # names with commas between them, if study.yaml lists none
tools: str = ""  # likewise
discovered: str = ""  # the OUT of a tasot run, to suggest the first clicks
timestamps: str = ""  # the OUT of a timestamps run, for its timelines and suggestions
sample_rate: Positive = defaults.SAMPLE_RATE  # steps a second
from_scratch: bool = False  # hide the predicted masks, to time drawing against correcting

# %%
opened = open_to_annotate(study, phases, tools)
decisions = state_folder(opened, state)
print(f"Annotating {opened.root}")

# %% [markdown]
# ## Phases and tools
#
# Click the picture once to give it the keyboard.
#
# | To | Do this | Saved in |
# |---|---|---|
# | move | drag along a track, or ← and →; Shift takes ten | |
# | click a phase | its digit, well inside the phase; Del removes it | `timestamps/` |
# | follow a run's advice | `n` goes to the next `?` (click here) or `!` (check this click) | |
# | correct a timeline | drag a boundary; Shift and a digit starts a phase here | a draft |
# | approve it | **Save timeline** | `phases/` |
# | mark tools | a tool's letter, or `x` for none; `c` carries them up to here | `tools/` |
# | undo | `z` | |

# %%
runs = (Path(folder).expanduser() if folder else None for folder in (timestamps, discovered))
TimelineEditor(opened, decisions, float(sample_rate), *runs)

# %% [markdown]
# ## Masks
#
# The clips that `active_masks` has asked for come first in the list, with its predictions to
# correct. Below them, any video can be given key frames. A frame is **reviewed**, and saved in
# `masks/`, once you draw on it, accept it or call it empty. Looking at it saves nothing.
#
# | To | Do this |
# |---|---|
# | paint, erase | `b` or `e`, then drag; a digit picks the class |
# | fill a polygon | `p`, click its corners, then Enter; Esc drops it |
# | accept a frame as it is shown | Enter, which also goes to the next |
# | say that nothing is there | `x` |
# | carry this correction through the clip | `c`; the other frames still need accepting |
#
# The timer runs while you work on a round's clip, and stops after 30 s without input.

# %%
MaskEditor(open_study(opened.root), decisions, float(sample_rate), from_scratch)
