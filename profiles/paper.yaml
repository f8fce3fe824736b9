# The papers' models and sizes, for a GPU. Settings that are not named here keep their defaults.
all:
  encoder: timm/vit_base_patch16_dinov3.lvd1689m

tasot:
  captioner: vlm  # the paper used Gemini, but a server is only ever used when you name it

timestamps:
  layers: 10

active_masks:
  width: 256
  narrow: 0
  frames_per_epoch: 0
  batch_clips: 8
  clips_per_round: 10
  crf_size: 112
  crf_iterations: 10
  folds: 5
  our_steps: 5000

surgmint:
  flow: raft
  mask_size: 384
  fpn_width: 128
  fpn_keys: 3000
  fpn_steps: 10000
  fpn_batch: 16
  fpn_rate: 0.001
  proposer: facebook/mask2former-swin-large-coco-instance
  proposer_steps: 10000
  proposer_rate: 0.0001
  video_model: mvit_v1_b
  clip_frames: 16
  clip_stride: 1.0
  steps: 20000
  learning_rate: 0.01
  sgd: true
