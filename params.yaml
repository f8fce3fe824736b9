# What `dvc repro` runs. Try a change with: dvc exp run -S tasot.epochs=50

# One line for each study. Its results go to runs/<name>/<notebook>.
studies:
  phantom: data/phantom

profile: laptop  # or paper, on a GPU

# Each section overrides the profile, and null leaves a setting as the profile has it. Any name in
# a notebook's parameters cell can be added, here or with: dvc exp run -S +tasot.rho=0.2
all:  # for every notebook that has the setting
  device: null
  encoder: null
  image_size: null
  sample_rate: null

tasot:
  seed: 0
  clusters: null
  epochs: null
  balanced: null
  beta: null
  captioner: null

timestamps:
  seed: 0
  clicks_per_segment: null
  rounds: null
  epochs: null
  tau: null

active_masks:
  seed: 0
  rounds: null
  clips_per_round: null
  alpha: null

surgmint:
  seed: 0
  key_spacing: null
  interpolated_weight: null
  steps: null
  causal: null

# Sections for one study, by its folder's name. They override those above, so try a setting that
# stands here by its whole name: dvc exp run -S by_study.phantom.surgmint.fpn_steps=50
by_study:
  phantom:  # smaller sizes suit its simple scenes, and keep `make` short
    all:
      sample_rate: 1
    tasot:
      epochs: 60
    timestamps:
      cnn_epochs: 1
      epochs: 20
    active_masks:
      clip_frames: 8  # its tools change within seconds
      batch_clips: 2
      top_space: 0.02  # its tools are small
      crf_size: 64
      our_size: 168
      our_steps: 100
    surgmint:
      mask_size: 64
      fpn_steps: 100
      fill_height: 96
      detail_steps: 100
      patient_steps: 5
      proposer_steps: 160
      frames_per_key: 0
      our_size: 112
      our_steps: 50
      box_steps: 200
      batch_clips: 8
