# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Features
#
# **What does a frozen image encoder see in these videos, and which frames may be shown?** The four
# papers all start from a pretrained encoder, so it runs once, here, and they read its output from a
# cache.
#
# Expect 10 to 40 frames a second on two CPU cores. An interrupted run resumes where it stopped.

# %%
from functools import partial

import numpy as np
import torch

from sparsesurg import defaults
from sparsesurg.features.out_of_body import screening
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.run import Run
from sparsesurg.pipeline.settings import Count, RateOrAuto
from sparsesurg.speed.device import pick_device
from sparsesurg.study.border import find_crop, resize
from sparsesurg.study.sampling import timeline_rate, working_frames
from sparsesurg.views.charts import heat
from sparsesurg.views.gate import write_withheld
from sparsesurg.views.pictures import examples, gallery
from sparsesurg.views.theme import show

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("features")
device: str = "auto"  # CUDA where it works, else the CPU
encoder: str = defaults.ENCODER  # a timm name, or a local weights file beside its config.json
image_size: Count = defaults.IMAGE_SIZE  # pixels a side
sample_rate: RateOrAuto = "auto"  # frames a second; every image of an image folder

# %% [markdown]
# ## The study
#
# Every label file is read before any long work. The label columns count labelled frames.

# %%
run = Run("features", globals())
settings = run.settings
run.device = pick_device(settings.device)
run.inventory.head(20)

# %% [markdown]
# ## Sample, crop, encode
#
# We keep the frame that is on screen at each tick of a clock, and any other that has a mask or a
# region. With `sample_rate="auto"`, the clock ticks once a second for masks and for the timelines
# of operations, and faster for those of short videos and brief gestures.

# %%
if settings.sample_rate == "auto":
    rate, mask_rate = timeline_rate(run.study), defaults.SAMPLE_RATE
else:
    rate = mask_rate = settings.sample_rate
settings.resolve("sample_rate", rate)
sampled = {video: video.sample(rate) for video in run.study.videos}
if run.study.having("tools", "masks", "regions"):
    sampled = {video: np.union1d(sampled[video], video.sample(mask_rate)) for video in sampled}
wanted = {v: np.union1d(sampled[v], working_frames(run.study, v, rate)) for v in sampled}

# %% [markdown]
# The endoscope's black border is cut off, and the rest is stretched to a square. The encoder then
# gives three things:
#
# - one vector for the **frame**: a transformer's class token, or a convolutional network's average;
# - a grid of **patch** vectors, kept in four bits a value;
# - 16 **parts**, the k-means centres of the frame's patches.
#
# Timelines also read **motion**, a coarse grid of optical flow at each tick.
#
# The cache is keyed by the video's bytes, the encoder and the size, so renaming or moving a study
# costs nothing.

# %%
decode = partial(screening, run.study, run.device)  # the next section needs the same pictures
store = Features(run.study, settings.encoder, settings.image_size, run.device, decode=decode)
encoded = store.prepare(wanted, *store.kinds, "motion")
store.export(run.out)
run.lap("encode")

# %% [markdown]
# ## What may be shown
#
# Operations leave the body, and the camera then sees the theatre and its people. One frame a second
# is checked for three signs of that, none of which needs a label:
#
# - **colour**: little of the picture is red, pink, brown or yellow;
# - **content**: CLIP finds it closer to phrases such as "an operating room" than to "the bowel";
# - **novelty**: its CLIP embedding is far from what is typical of its recording.
#
# Each sign withholds two seconds on either side from every figure, film, export and request, and
# the study's own labels add to that. `OUT/withheld` lists the frames. Models still learn from them.
# This lowers the risk, but it is not certified de-identification (`docs/privacy.md`).

# %%
withheld = sum(
    write_withheld(run.out / "withheld", run.study, video, frames)
    for video, frames in wanted.items()
)
run.lap("withhold")

# %% [markdown]
# ## What the encoder sees
#
# Below each crop, its patches are painted by their first three principal components.
# Things that the encoder tells apart get different colours, though it never saw a label.

# %%
video, side = max(wanted, key=lambda video: len(wanted[video])), settings.image_size
pictures = examples(run.study, video, wanted[video], 5)
rows = {
    "frame": list(pictures.values()),
    "crop": [find_crop(video).cut(picture, side) for picture in pictures.values()],
}
if pictures:
    patches = store.patches(video, np.array(list(pictures))).movedim(1, -1).cpu()  # (N, h, w, D)
    components = patches @ torch.pca_lowrank(patches.flatten(0, 2), 3)[2]
    components -= components.mean((0, 1, 2))
    colours = (255 * (1.5 * components / components.std()).sigmoid()).byte().numpy()
    rows["patches"] = [resize(grid, side, side) for grid in colours]
show(gallery(f"{video.name} in {run.data}", rows, [f"frame {n}" for n in pictures]))

# %% [markdown]
# Stretches that look alike make bright blocks when each frame is compared with every other. The
# phase notebooks look for those blocks.

# %%
spread = wanted[video][:: 1 + len(wanted[video]) // 200]
vectors = store.frames(video, spread).cpu()
vectors = torch.nn.functional.normalize(vectors - vectors.mean(0))
similarity = {video.name: vectors @ vectors.T}
figure = heat("Cosine similarity of frames", similarity, "time (minutes)", "time (minutes)")
show(figure.update_traces(x=video.time_of(spread) / 60, y=video.time_of(spread) / 60))

# %% [markdown]
# ## The answer

# %%
total = sum(map(len, wanted.values()))
answer = (
    f"{total} frames of {len(wanted)} videos are ready; {total - encoded} were in the cache. "
    f"{withheld} are withheld from view."
)
run.record("finished", answer)
print(answer)
