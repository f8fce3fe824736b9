# What `make experiments` runs, once for each seed: notebook, ablation, settings.
# This takes many hours on a CPU. Copy the part that you want into a plan of your own.
tasot:
  default: {}
  unbalanced: {balanced: false, beta: 1}
  visual_only: {beta: 1}
  text_only: {beta: 0}
  concatenation: {concatenate: true}
  # The paper's second encoder is Gemma, which is gated; name yours here if you have it.
  second_text_encoder:
    text_encoder: ""
    second_text_encoder: sentence-transformers/all-MiniLM-L6-v2
  both_text_encoders:
    second_text_encoder: sentence-transformers/all-MiniLM-L6-v2
  estimated_k: {clusters: auto, beta: 1}

timestamps:
  default: {}
  two_clicks: {clicks_per_segment: 2}
  three_clicks: {clicks_per_segment: 3}
  five_clicks: {clicks_per_segment: 5}
  twenty_clicks_a_video: {clicks_per_video: 20}
  missed: {missed_segments: 1}
  stray: {stray_clicks: 0.1}
  mistyped: {mistyped_clicks: 0.1}
  merged_out_of_body: {merge_out_of_body: true}
  causal: {causal: true}
  sahc: {temporal: sahc}
  search: {search: true}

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
