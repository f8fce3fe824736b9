# What `make experiments` runs on each study and seed, and the tables that it makes of the scores.
# docs/experiments.md explains the format. All of it takes many hours on a CPU: see `--only`.
tasot:
  default: {matched: true}
  unbalanced: {methods: paper, balanced: false}
  visual_only: {methods: paper, beta: 1}
  estimated_k: {methods: ours, clusters: auto, beta: 1}
  # The paper's second encoder is Gemma, which is gated; name yours here if you have it.
  second_text_encoder:
    methods: paper
    text_encoder: ""
    second_text_encoder: sentence-transformers/all-MiniLM-L6-v2
  both_text_encoders:
    methods: paper
    second_text_encoder: sentence-transformers/all-MiniLM-L6-v2

timestamps:
  default: {matched: true, budgets: false, cnn_epochs: 0}
  live: {causal: true, matched: true, budgets: false, cnn_epochs: 0}
  budgets: {cnn_epochs: 0}
  two_stages:  # the paper's best, with an image network that a CPU can fine-tune
    methods: paper
    matched: true
    temporal: sahc
    fine_tuned: true
    cnn: timm/resnet18.a1_in1k
    cnn_size: 96
    cnn_epochs: 6
    cnn_batch: 32
    cnn_rate: 0.00005
    cnn_head_boost: 10
    cnn_one_cycle: true
    cnn_focus: 2
  sahc: {<<: &paper {methods: paper, cnn_epochs: 0}, temporal: sahc}
  no_masks: {<<: *paper, transition_weight: 0}
  monotonicity: {<<: *paper, transition_weight: 0, confidence: 0.075}
  two_clicks: {<<: *paper, clicks_per_segment: 2}
  search: {<<: *paper, search: true}
  merged_out_of_body: {<<: *paper, merge_out_of_body: true}
  three_clicks: {<<: &both {budgets: false, cnn_epochs: 0}, clicks_per_segment: 3}
  five_clicks: {<<: *both, clicks_per_segment: 5}
  twenty_clicks_a_video: {<<: *both, clicks_per_video: 20}
  missed: {<<: *both, missed_segments: 1}
  stray: {<<: *both, stray_clicks: 0.1}
  mistyped: {<<: *both, mistyped_clicks: 0.1}

active_masks:
  default: {control: true, predict_all: false}
  presence_only: {rounds: 0, predict_all: false}
  budget_5: {clips_per_round: 5, control: true, predict_all: false}
  budget_10: {clips_per_round: 10, control: true, predict_all: false}
  small_alpha: {alpha: 0.01, control: true, predict_all: false}
  uniform: {selection: uniform, predict_all: false}
  average_pooling: {top_space: 1, top_time: 1, predict_all: false}

surgmint:
  fill: {learn: mask_fill, key_spacing: 30, predict_all: false}
  phase: {learn: phase}
  step: {learn: step}
  anticipation: {learn: anticipation}
  instrument: {learn: instrument, interpolated_weight: 0}
  action: {learn: action, interpolated_weight: 0}
  phase_and_step: {learn: "phase, step"}
  with_anticipation: {learn: "phase, step, anticipation"}
  five: {learn: &five "phase, step, anticipation, instrument, action", interpolated_weight: 0}
  five_interpolated: {learn: *five}
  five_centred: {learn: *five, causal: false}
