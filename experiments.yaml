# What `make experiments` runs, once for each seed: notebook, ablation, settings.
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
