# What `make experiments` runs on each study and seed, and the tables that it makes of the scores.
# docs/experiments.md explains the format. All of it takes many hours on a CPU: see `--only`.
tasot:
  default: {}
  pictures: {methods: ours, beta: 1, matched: true}
  balanced: {methods: paper, beta: 1, balanced: true}
  unbalanced: {methods: paper, beta: 1, balanced: false}
  estimated_k: {methods: ours, beta: 1, clusters: auto}
  text_only: {methods: paper, beta: 0}
  concatenated: {methods: paper, concatenate: true}
  # The paper's second encoder is Gemma, which is gated; name yours here if you have it.
  both_encoders: &gemma {methods: paper, second_text_encoder: sentence-transformers/all-MiniLM-L6-v2}
  second_encoder: {<<: *gemma, text_encoder: ""}
  oracle: &oracle {captioner: oracle}  # captions from the tool labels
  oracle_25: {<<: *oracle, caption_noise: 0.25}
  oracle_50: {<<: *oracle, caption_noise: 0.5}
  oracle_100: {<<: *oracle, caption_noise: 1}
  oracle_unbalanced: {<<: *oracle, methods: paper, balanced: false}
  oracle_text_only: {<<: *oracle, methods: paper, beta: 0}
  oracle_concatenated: {<<: *oracle, methods: paper, concatenate: true}

timestamps:
  default: {matched: true, odd_operations: true, budgets: false, cnn_epochs: 0}
  live: {causal: true, matched: true, budgets: false, cnn_epochs: 0}
  budgets: {cnn_epochs: 0}
  sahc: {<<: &paper {methods: paper, cnn_epochs: 0}, temporal: sahc}
  fine_tuned: &fine_tuned  # the paper's first stage, with a smaller network
    methods: paper
    matched: true
    fine_tuned: true
    cnn: timm/resnet18.a1_in1k
    cnn_size: 224
    cnn_epochs: 20
    cnn_batch: 32
    cnn_rate: 0.00005
    cnn_head_boost: 10
    cnn_one_cycle: true
    cnn_focus: 2
  two_stages: {<<: *fine_tuned, temporal: sahc}  # the paper's best
  no_masks: {<<: *paper, transition_weight: 0}
  two_clicks: {<<: *paper, clicks_per_segment: 2}
  search: {<<: *paper, search: true}
  merged_out_of_body: {<<: *paper, merge_out_of_body: true}
  anywhere: {methods: ours, click_margin: 0}
  missed: {methods: ours, missed_segments: 1}
  stray: {methods: ours, stray_clicks: 0.1}

active_masks:
  default: {methods: ours, budgets: true, predict_all: false}
  matched: {frame_presence: true, our_size: 224, predict_all: false}
  cover: {methods: ours, selection: cover, predict_all: false}
  clips_14: &rounds {methods: paper, control: true, predict_all: false}
  clips_35: {<<: *rounds, clips_per_round: 5}
  clips_70: {<<: *rounds, clips_per_round: 10}
  papers_alpha: &alpha {methods: paper, predict_all: false, clips_per_round: 10, alpha: 0.1}
  small_alpha: {<<: *alpha, alpha: 0.01}

surgmint:
  fill: &fill {learn: mask_fill, key_spacing: 30, predict_all: false, films: 0}
  fill_matched: {<<: *fill, fill_height: 128, detail_steps: 200, patient_steps: 0}
  timelines: {learn: "phase, anticipation", matched: true, films: 0}
  phase: {<<: &heads {methods: paper, films: 0}, learn: phase, matched: true}
  step: {<<: *heads, learn: step}
  anticipation: {<<: *heads, learn: anticipation}
  phase_and_step: {<<: *heads, learn: "phase, step"}
  # One box or outline in 125 frames is kept, so that there is something to interpolate.
  instrument: {<<: &keys {<<: *heads, key_spacing: 125, interpolated_weight: 0}, learn: instrument}
  action: {<<: *keys, learn: action}
  joint: {<<: *keys, learn: &five "phase, step, anticipation, instrument, action"}
  interpolated: {<<: *heads, key_spacing: 125, learn: *five}
  regions: {learn: "instrument, action", key_spacing: 30, predict_all: false, films: 0}

tables:
  No labels:
    metrics: [accuracy, jaccard, edit, f1@50, legacy_f1]
    rows:
      equal split: tasot/pictures/phase/equal_split
      paper: tasot/balanced/phase/paper
      ours, matched: tasot/pictures/phase/ours_matched
      ours: tasot/pictures/phase/ours
      ours, K estimated: tasot/estimated_k/phase/ours
  Transport:
    metrics: [accuracy, jaccard, edit, legacy_f1]
    rows:
      balanced: tasot/balanced/phase/paper
      unbalanced: tasot/unbalanced/phase/paper
  Captions:
    metrics: [accuracy, legacy_f1]
    rows:
      paper, none: tasot/balanced/phase/paper
      paper, CLIP's: tasot/default/phase/paper
      paper, oracle: tasot/oracle/phase/paper
      paper, a quarter swapped: tasot/oracle_25/phase/paper
      paper, half swapped: tasot/oracle_50/phase/paper
      paper, all swapped: tasot/oracle_100/phase/paper
      ours, none: tasot/pictures/phase/ours
      ours, CLIP's: tasot/default/phase/ours
      ours, oracle: tasot/oracle/phase/ours
      ours, a quarter swapped: tasot/oracle_25/phase/ours
      ours, half swapped: tasot/oracle_50/phase/ours
      ours, all swapped: tasot/oracle_100/phase/ours

  A clicked video, filled in:
    metrics: &timeline [accuracy, jaccard, edit, f1@50, boundary_error, calibration_error]
    rows:
      midpoint: timestamps/default/phase_fill/midpoint
      paper: timestamps/default/phase_fill/paper
      ours, matched: timestamps/default/phase_fill/ours_matched
      ours: timestamps/default/phase_fill/ours
  A new patient from clicks, offline:
    metrics: *timeline
    rows:
      position: timestamps/default/phase/position
      paper: timestamps/default/phase/paper
      paper, matched: timestamps/default/phase/paper_matched
      ours, matched: timestamps/default/phase/ours_matched
      ours: timestamps/default/phase/ours
  A new patient from clicks, live:
    metrics: *timeline
    rows:
      clock: timestamps/default/phase_live/clock
      paper: timestamps/live/phase/paper
      ours, matched: timestamps/live/phase/ours_matched
      ours: timestamps/default/phase_live/ours
  Durations from clicks:
    metrics: [interval_coverage, interval_width, duration_error, click_accuracy]
    rows:
      ours: timestamps/default/phase/ours
  What a click buys:
    metrics: [accuracy]
    rows:
      no labels: tasot/pictures/phase/ours
      one click a segment: timestamps/budgets/phase/ours
      two clicks a segment: timestamps/budgets/phase/ours/2 clicks a segment
      every sampled frame: timestamps/budgets/phase/ours_dense
  Further clicks in a held-out video:
    metrics: [filled]
    rows:
      none: timestamps/budgets/phase_fill/random/0 more clicks
      ten at random: timestamps/budgets/phase_fill/random/10 more clicks
      ten where suggested: timestamps/budgets/phase_fill/suggested/10 more clicks
  Odd operations and careless clicks:
    metrics: [accuracy]
    rows:
      as they are: timestamps/default/phase/ours
      the longest segment stretched: timestamps/default/phase/ours/stretched
      two segments swapped: timestamps/default/phase/ours/swapped
      one cut out: timestamps/default/phase/ours/cut
      a late start: timestamps/default/phase/ours/late
      clicks anywhere in a segment: timestamps/anywhere/phase/ours
      a segment missed in each video: timestamps/missed/phase/ours
      a tenth of the clicks astray: timestamps/stray/phase/ours

  Masks:
    metrics: [tool_iou, corloc]
    rows:
      mean mask: active_masks/default/mask/mean_mask
      paper, presence only: active_masks/clips_14/mask/weak_only
      paper: active_masks/clips_14/mask/paper
      paper, matched: active_masks/matched/mask/paper
      ours, matched: active_masks/matched/mask/ours
      ours: active_masks/default/mask/ours
      ours, representative clips: active_masks/cover/mask/ours
      ours, presence only: active_masks/default/mask/ours/presence only
      ours, a key frame a clip: active_masks/default/mask/ours/a key frame a clip
      ours, all masks: active_masks/default/mask/ours/all masks

  Masks between key frames:
    metrics: [tool_iou]
    rows:
      copy: surgmint/fill/mask_fill/copy
      warp: surgmint/fill/mask_fill/warp
      FPN: surgmint/fill/mask_fill/fpn
      paper: surgmint/fill/mask_fill/paper
      ours, matched: surgmint/fill_matched/mask_fill/ours
      ours: surgmint/fill/mask_fill/ours
  Timelines from dense labels:
    metrics: [accuracy, edit]
    rows:
      offline, position: surgmint/timelines/phase/position
      offline, paper, matched: surgmint/timelines/phase/paper_matched
      offline, ours: surgmint/timelines/phase/ours
      live, clock: surgmint/timelines/phase_live/clock
      live, paper: surgmint/timelines/phase_live/paper
      live, ours: surgmint/timelines/phase_live/ours
  Countdowns:
    metrics: [wmae, mae_in]
    rows:
      half the horizon: surgmint/timelines/anticipation/constant
      paper: surgmint/timelines/anticipation/paper
      ours: surgmint/timelines/anticipation/ours
  Instruments and actions:
    metrics: [map]
    rows:
      instruments, commonest: surgmint/regions/instrument/commonest
      instruments, paper: surgmint/regions/instrument/paper
      instruments, ours: surgmint/regions/instrument/ours
      actions, commonest: surgmint/regions/action/commonest
      actions, paper: surgmint/regions/action/paper
      actions, ours: surgmint/regions/action/ours

claims:
  TASOT:
    It beats a guess that sees no video:
      <<: &tasot {metric: legacy_f1, first: tasot/default/phase/paper}
      second: tasot/default/phase/equal_split
      reported: 0.507 against 0.342, for zero-shot models
    It finds steps too:
      metric: legacy_f1
      first: tasot/default/step/paper
      second: tasot/default/step/equal_split
      reported: 0.230 and 0.307
    Unbalanced transport beats balanced:
      metric: accuracy
      first: tasot/unbalanced/phase/paper
      second: tasot/balanced/phase/paper
    Its segments are more coherent than plain transport's:
      metric: edit
      first: tasot/balanced/phase/paper
      second: tasot/balanced/phase/plain_transport
    Fusion beats pictures alone:
      {<<: *tasot, second: tasot/balanced/phase/paper, reported: 0.523 against 0.513}
    Fusion beats text alone:
      {<<: *tasot, second: tasot/text_only/phase/paper, reported: 0.523 against 0.263}
    Fusion beats concatenation:
      {<<: *tasot, second: tasot/concatenated/phase/paper, reported: 0.523 against 0.504}
    With oracle captions, it beats pictures alone:
      <<: &fused {metric: legacy_f1, first: tasot/oracle/phase/paper}
      second: tasot/balanced/phase/paper
    The same, under unbalanced transport:
      metric: legacy_f1
      first: tasot/oracle_unbalanced/phase/paper
      second: tasot/unbalanced/phase/paper
    With oracle captions, it beats text alone:
      {<<: *fused, second: tasot/oracle_text_only/phase/paper}
    With oracle captions, it beats concatenation:
      {<<: *fused, second: tasot/oracle_concatenated/phase/paper}
    CLIP's text encoder beats another:
      {<<: *tasot, second: tasot/second_encoder/phase/paper, reported: 0.523 against 0.492}
    CLIP's text encoder beats both together:
      {<<: *tasot, second: tasot/both_encoders/phase/paper, reported: 0.523 against 0.503}
    Each video's own K helps:
      metric: legacy_f1
      first: tasot/balanced/phase/paper/per_video, oracle K
      second: tasot/balanced/phase/paper/per_video
      reported: 0.497 against 0.271

  Timestamp supervision:
    Clicks come within 0.07 of dense labels:
      <<: &clicks {metric: f1, first: timestamps/default/phase/paper}
      first: timestamps/budgets/phase/paper
      second: timestamps/budgets/phase/paper_dense
      margin: 0.07
      reported: 0.61 against 0.68
    A temporal model beats single frames:
      {<<: *clicks, second: timestamps/default/phase/single_frame, reported: 0.39 against 0.38}
    SAHC beats single frames of the fine-tuned encoder:
      <<: &best {metric: f1, first: timestamps/two_stages/phase/paper}
      second: timestamps/two_stages/phase/single_frame
      reported: 0.60 against 0.38
    SAHC beats MS-TCN on the fine-tuned encoder:
      {<<: *best, second: timestamps/fine_tuned/phase/paper, reported: 0.60 against 0.39}
    SAHC beats MS-TCN on the frozen encoder:
      metric: f1
      first: timestamps/sahc/phase/paper
      second: timestamps/default/phase/paper
    Diffusion helps:
      <<: *clicks
      metric: accuracy
      second: timestamps/default/phase/no_diffusion
      reported: 0.886 against 0.669, by Ding et al.
    Confidence masks help: {<<: *clicks, second: timestamps/no_masks/phase/paper}
    Two clicks beat one:
      <<: &default {metric: f1, second: timestamps/default/phase/paper}
      first: timestamps/two_clicks/phase/paper
      reported: 0.39 against 0.31
    τ = 0.1 and β = 0.99 come within 0.01 of a search:
      {<<: *clicks, second: timestamps/search/phase/paper, margin: 0.01}
    Merging the out-of-body phase helps:
      <<: *default
      first: timestamps/merged_out_of_body/phase/paper
      reported: 0.61 against 0.59

  Weak supervision and active learning:
    Corrections improve the masks:
      metric: tool_iou
      first: active_masks/clips_14/mask/paper
      second: active_masks/clips_14/mask/weak_only
      reported: about 0.22 against 0.19
    35 clips beat 14:
      metric: tool_iou
      first: active_masks/clips_35/mask/paper
      second: active_masks/clips_14/mask/paper
    Rounds beat the same 14 clips from the start:
      metric: corloc
      first: active_masks/clips_14/mask/paper
      second: active_masks/clips_14/mask/control
      reported: "+0.029"
    Rounds beat the same 35:
      metric: corloc
      first: active_masks/clips_35/mask/paper
      second: active_masks/clips_35/mask/control
      reported: not significant
    Rounds beat the same 70:
      metric: corloc
      first: active_masks/clips_70/mask/paper
      second: active_masks/clips_70/mask/control
      reported: "+0.033"
    With 70 clips, α = 0.01 beats 0.1:
      metric: corloc
      first: active_masks/small_alpha/mask/paper
      second: active_masks/papers_alpha/mask/paper
      reported: 0.439 against 0.428
    Presence accuracy rises over the rounds:
      metric: presence_accuracy
      first: active_masks/clips_14/mask/paper
      second: active_masks/clips_14/mask/paper/round 0
      reported: to about 0.70
    Rounds help the minority tools:
      metric: corloc
      first: active_masks/clips_70/mask/paper/minority
      second: active_masks/clips_70/mask/control/minority
      reported: 0.390 against 0.373

  SurgMINT:
    Fusion beats the warp:
      <<: &fusion {metric: tool_iou, first: surgmint/fill/mask_fill/paper, reported: a picture}
      second: surgmint/fill/mask_fill/warp
    Fusion beats the segmenter: {<<: *fusion, second: surgmint/fill/mask_fill/fpn}
    Steps are better learned alone than with phases:
      metric: frame_map
      first: surgmint/step/step/paper
      second: surgmint/phase_and_step/step/paper
      reported: 0.809 against 0.785
    Anticipation helps recognition:
      metric: frame_map
      first: surgmint/timelines/phase/paper
      second: surgmint/phase/phase/paper
      reported: 0.848 against 0.837
    Recognition helps anticipation:
      metric: mae_in
      first: surgmint/timelines/anticipation/paper
      second: surgmint/anticipation/anticipation/paper
      reported: 1.04 against 1.55
    Without interpolation, instruments are better learned alone:
      metric: map
      first: surgmint/instrument/instrument/paper
      second: surgmint/joint/instrument/paper
      reported: 0.679 against 0.622
    Without interpolation, actions are better learned alone:
      metric: map
      first: surgmint/action/action/paper
      second: surgmint/joint/action/paper
      reported: 0.251 against 0.241
    Interpolation helps instruments in joint training:
      metric: map
      first: surgmint/interpolated/instrument/paper
      second: surgmint/joint/instrument/paper
      reported: 0.703 against 0.622
    Interpolation helps actions in joint training:
      metric: map
      first: surgmint/interpolated/action/paper
      second: surgmint/joint/action/paper
      reported: 0.262 against 0.241
    All five tasks, interpolated, beat steps alone:
      metric: frame_map
      first: surgmint/interpolated/step/paper
      second: surgmint/step/step/paper
      reported: 0.856 against 0.809

  Ours, like for like:
    Discovery beats TASOT on the same vectors:
      metric: accuracy
      first: tasot/pictures/phase/ours_matched
      second: tasot/balanced/phase/paper
    The recogniser beats MS-TCN and a hidden Markov model on the same vectors:
      metric: accuracy
      first: timestamps/default/phase/ours_matched
      second: timestamps/default/phase/paper_matched
    It beats MViT and a hidden Markov model, from dense labels:
      metric: accuracy
      first: surgmint/timelines/phase/ours
      second: surgmint/timelines/phase/paper_matched
    The segmenter beats class maps from the same labels:
      metric: tool_iou
      first: active_masks/matched/mask/ours
      second: active_masks/matched/mask/paper
    The filler beats fusion at the same height and steps:
      metric: tool_iou
      first: surgmint/fill_matched/mask_fill/ours
      second: surgmint/fill_matched/mask_fill/paper
