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
# **Where does a surgeon's time go?** Into these editors. Set `study` below and run all the cells,
# or leave the notebook aside: `sparsesurg annotate STUDY` opens the same editors on a page of
# their own. "Saved" appears once a change is on the disk. A label file that was there before is
# first copied to `.originals/` beside it.
#
# Left as it is, this notebook practises on a copy of the synthetic phantom.

# %%
from sparsesurg import defaults
from sparsesurg.annotation.masks import MaskEditor
from sparsesurg.annotation.models import Models
from sparsesurg.annotation.opening import earlier_out, open_to_annotate, state_folders
from sparsesurg.annotation.timelines import TimelineEditor
from sparsesurg.pipeline.settings import Count, Positive, Settings

# %% tags=["parameters"]
study: str = defaults.STUDY
state: str = ""  # where drafts and rounds are kept; by default, state/<the study's name>
phases: str = ""  # names to add to study.yaml, with commas between them
tools: str = ""  # likewise
discovered: str = ""  # the OUT of a tasot run, to suggest the first clicks
timestamps: str = ""  # the OUT of a timestamps run, for its timelines and suggestions
sample_rate: Positive = defaults.SAMPLE_RATE  # steps a second
from_scratch: bool = False  # hide the predicted masks, to time drawing against correcting

encoder: str = defaults.ENCODER  # for fitting the model to clicks
image_size: Count = defaults.IMAGE_SIZE
sam: str = "facebook/sam2.1-hiera-tiny"  # outlines and carries; if empty, flow alone carries
device: str = "auto"

# %%
settings = Settings("annotate", globals())
models = settings.into(Models)
opened = open_to_annotate(settings.study, settings.phases, settings.tools)
drafts, rounds = state_folders(opened, settings.state)
print(f"Annotating {opened.root}\nRounds are looked for in {rounds}")

# %% [markdown]
# ## Phases and tools
#
# Click the picture once to give it the keyboard. `?` lists every key.
#
# | To | Do this | Saved in |
# |---|---|---|
# | move | Space plays; ← and → take a step, `,` and `.` a frame; the wheel zooms | |
# | click a phase | its digit, well inside the phase; Del removes it | `timestamps/` |
# | see what the model has learned | `f`, after clicks in a few videos | |
# | follow its advice | `n` goes to the next `?` (click here) or `!` (check this click) | |
# | correct a timeline | drag a boundary; Shift and a digit starts a phase here | a draft |
# | approve it | **Save timeline** | `phases/` |
# | mark a tool | drag along its track; or its letter, then `c` where it ends | `tools/` |
# | undo, redo | `z`, Shift and `z` | |

# %%
runs = [earlier_out(getattr(settings, name), name) for name in ("timestamps", "discovered")]
timeline_editor = TimelineEditor(opened, drafts, settings.sample_rate, *runs, models)
timeline_editor

# %% [markdown]
# ## Masks
#
# The clips that `active_masks` has asked for come first in the list, with its predictions to
# correct. Below them, any video can be given key frames. A frame is **reviewed**, and saved in
# `masks/`, once you draw on it, accept it or call it empty. Looking at it saves nothing.
#
# | To | Do this |
# |---|---|
# | outline an instrument | `o`, then click it or drag a box; a right click takes away |
# | paint, erase | `b` or `e`, then drag; a digit picks the tool, and with Shift the tissue |
# | fill a polygon | `p`, click its corners, then Enter; its corners can still be dragged |
# | accept a frame as it is shown | Enter, which also goes to the next |
# | say that nothing is there | `x` |
# | carry this mask through the clip | `c`; the other frames still need accepting |
#
# The timer runs while you work on a round's clip, and stops after 30 s without input.

# %%
mask_editor = MaskEditor(
    opened, drafts, settings.sample_rate, settings.from_scratch, models, rounds
)
mask_editor
