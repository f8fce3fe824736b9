# The papers' models and sizes, for a GPU. Settings that are not named here keep their defaults.
all:
  encoder: timm/vit_base_patch16_dinov3.lvd1689m

tasot:
  captioner: vlm  # the paper used Gemini, but a server is only ever used when you name it

timestamps:  # the paper's best: two clicks a segment, a fine-tuned Xception, then SAHC
  clicks_per_segment: 2
  temporal: sahc
  learning_rate: 0.00005
  smoothing: 1  # SAHC's own
  layers: 10
  fine_tuned: true
  cnn: legacy_xception.tf_in1k  # spatial.yaml also has ResNet-50, Inception-v3 and MS-TCN
  cnn_size: 299
  cnn_epochs: 100
  cnn_batch: 128
  cnn_rate: 0.00005
  cnn_head_boost: 1
  cnn_one_cycle: true
  cnn_focus: 2

active_masks:
  width: 256
  narrow: 0
  alpha: 0.1
  first_epochs: 11
  round_epochs: 10
  repeats: 1
  learning_rate: 0.001
  batch_clips: 8
  clips_per_round: 10
  crf_iterations: 10
  folds: 5
  our_steps: 3000
  our_frames: 1000
  sam: facebook/sam2.1-hiera-tiny

surgmint:
  flow: raft
  mask_size: 384
  fpn_width: 128
  fpn_keys: 3000
  fpn_steps: 10000
  fpn_batch: 16
  fpn_rate: 0.001
  fill_height: 480
  detail_steps: 10000
  patient_steps: 300
  proposer: facebook/mask2former-swin-large-coco-instance
  proposer_steps: 10000
  proposer_rate: 0.0001
  video_model: mvit_v1_b
  clip_frames: 16
  clip_stride: 1.0
  causal: false  # centred, as published: its scores are offline
  frames_per_key: 30
  steps: 20000
  learning_rate: 0.01
  sgd: true
