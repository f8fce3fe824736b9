# One stage for each notebook and study. A stage lists only the files of lib that it imports, so
# that a change to one paper reruns no other; tests/test_pipeline.py says when a list is out of date.
stages:
  features:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run features --study "${item}" --out "runs/${key}/features"
        --profile ${profile} --params params.yaml
      deps:
        - ${item}
        - profiles/${profile}.yaml
        - notebooks/features.py
        - lib/sparsesurg/commands/run.py
        - lib/sparsesurg/defaults.py
        - lib/sparsesurg/errors.py
        - lib/sparsesurg/files.py
        - lib/sparsesurg/kernels/parts.py
        - lib/sparsesurg/limits.py
        - lib/sparsesurg/models/encoder.py
        - lib/sparsesurg/models/weights.py
        - lib/sparsesurg/features/cache.py
        - lib/sparsesurg/commands/cli.py
        - lib/sparsesurg/commands/cluster.py
        - lib/sparsesurg/speed/device.py
        - lib/sparsesurg/pipeline/features.py
        - lib/sparsesurg/pipeline/outputs.py
        - lib/sparsesurg/progress.py
        - lib/sparsesurg/pipeline/run.py
        - lib/sparsesurg/commands/runner.py
        - lib/sparsesurg/pipeline/settings.py
        - lib/sparsesurg/speed/gpu.py
        - lib/sparsesurg/speed/precision.py
        - lib/sparsesurg/speed/startup.py
        - lib/sparsesurg/speed/threads.py
        - lib/sparsesurg/study/border.py
        - lib/sparsesurg/study/captions.py
        - lib/sparsesurg/study/check.py
        - lib/sparsesurg/study/container.py
        - lib/sparsesurg/study/folder.py
        - lib/sparsesurg/study/labels.py
        - lib/sparsesurg/study/masks.py
        - lib/sparsesurg/study/regions.py
        - lib/sparsesurg/study/runlength.py
        - lib/sparsesurg/study/sampling.py
        - lib/sparsesurg/study/tables.py
        - lib/sparsesurg/study/vectors.py
        - lib/sparsesurg/study/video.py
        - lib/sparsesurg/views/charts.py
        - lib/sparsesurg/views/pictures.py
        - lib/sparsesurg/views/theme.py
      params:
        - all
        - by_study
      outs:
        - runs/${key}/features/features
        - runs/${key}/features/features.ipynb
        - runs/${key}/features/run.json

  tasot:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run tasot --study "${item}" --out "runs/${key}/tasot"
        --profile ${profile} --params params.yaml --set "features=runs/${key}/features"
        --set "state=state/${key}"
      deps:
        - ${item}
        - state
        - profiles/${profile}.yaml
        - runs/${key}/features/features
        - notebooks/tasot.py
        - lib/sparsesurg/captioning/features.py
        - lib/sparsesurg/captioning/local.py
        - lib/sparsesurg/captioning/remote.py
        - lib/sparsesurg/captioning/videos.py
        - lib/sparsesurg/captioning/window.py
        - lib/sparsesurg/commands/run.py
        - lib/sparsesurg/defaults.py
        - lib/sparsesurg/errors.py
        - lib/sparsesurg/files.py
        - lib/sparsesurg/kernels/discriminant.py
        - lib/sparsesurg/kernels/markov.py
        - lib/sparsesurg/kernels/ordered.py
        - lib/sparsesurg/kernels/parts.py
        - lib/sparsesurg/kernels/transport.py
        - lib/sparsesurg/limits.py
        - lib/sparsesurg/pipeline/budgets.py
        - lib/sparsesurg/evaluation/clusters.py
        - lib/sparsesurg/metrics/matching.py
        - lib/sparsesurg/pipeline/scoreboard.py
        - lib/sparsesurg/metrics/timelines.py
        - lib/sparsesurg/models/descriptor.py
        - lib/sparsesurg/models/encoder.py
        - lib/sparsesurg/models/text.py
        - lib/sparsesurg/models/weights.py
        - lib/sparsesurg/features/cache.py
        - lib/sparsesurg/pipeline/checkpoint.py
        - lib/sparsesurg/commands/cli.py
        - lib/sparsesurg/commands/cluster.py
        - lib/sparsesurg/speed/device.py
        - lib/sparsesurg/pipeline/experiment.py
        - lib/sparsesurg/pipeline/features.py
        - lib/sparsesurg/pipeline/links.py
        - lib/sparsesurg/pipeline/naming.py
        - lib/sparsesurg/pipeline/outputs.py
        - lib/sparsesurg/pipeline/predictions.py
        - lib/sparsesurg/progress.py
        - lib/sparsesurg/pipeline/run.py
        - lib/sparsesurg/commands/runner.py
        - lib/sparsesurg/pipeline/settings.py
        - lib/sparsesurg/speed/gpu.py
        - lib/sparsesurg/speed/precision.py
        - lib/sparsesurg/speed/startup.py
        - lib/sparsesurg/speed/threads.py
        - lib/sparsesurg/study/border.py
        - lib/sparsesurg/study/captions.py
        - lib/sparsesurg/study/check.py
        - lib/sparsesurg/study/container.py
        - lib/sparsesurg/study/exports.py
        - lib/sparsesurg/study/folder.py
        - lib/sparsesurg/study/labels.py
        - lib/sparsesurg/study/masks.py
        - lib/sparsesurg/study/regions.py
        - lib/sparsesurg/study/runlength.py
        - lib/sparsesurg/study/sampling.py
        - lib/sparsesurg/study/splits.py
        - lib/sparsesurg/study/tables.py
        - lib/sparsesurg/study/vectors.py
        - lib/sparsesurg/study/video.py
        - lib/sparsesurg/views/charts.py
        - lib/sparsesurg/views/naming.py
        - lib/sparsesurg/views/pictures.py
        - lib/sparsesurg/views/theme.py
        - lib/sparsesurg/views/timelines.py
      params:
        - all
        - by_study
        - tasot
      outs:
        - runs/${key}/tasot/tasot.ipynb
        - runs/${key}/tasot/run.json
        - runs/${key}/tasot/scores.csv
        - runs/${key}/tasot/budgets.csv
        - runs/${key}/tasot/predictions
        - runs/${key}/tasot/model.safetensors
        - runs/${key}/tasot/captions
        - runs/${key}/tasot/timelines
        - runs/${key}/tasot/cluster_names.yaml
        - runs/${key}/tasot/suggestions.csv
      metrics:
        - runs/${key}/tasot/metrics.json
      plots:
        - runs/${key}/tasot/headline.csv:
            template: bar_horizontal
            x: value
            y: score
            title: tasot on ${key}

  timestamps:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run timestamps --study "${item}" --out "runs/${key}/timestamps"
        --profile ${profile} --params params.yaml --set "features=runs/${key}/features"
        --set "discovered=runs/${key}/tasot"
      deps:
        - ${item}
        - runs/${key}/tasot/suggestions.csv
        - profiles/${profile}.yaml
        - runs/${key}/features/features
        - notebooks/timestamps.py
        - lib/sparsesurg/commands/run.py
        - lib/sparsesurg/defaults.py
        - lib/sparsesurg/errors.py
        - lib/sparsesurg/files.py
        - lib/sparsesurg/kernels/diffusion.py
        - lib/sparsesurg/kernels/discriminant.py
        - lib/sparsesurg/kernels/markov.py
        - lib/sparsesurg/kernels/ordered.py
        - lib/sparsesurg/kernels/parts.py
        - lib/sparsesurg/limits.py
        - lib/sparsesurg/pipeline/budgets.py
        - lib/sparsesurg/metrics/relaxed.py
        - lib/sparsesurg/pipeline/scoreboard.py
        - lib/sparsesurg/metrics/timelines.py
        - lib/sparsesurg/models/descriptor.py
        - lib/sparsesurg/models/encoder.py
        - lib/sparsesurg/models/mstcn.py
        - lib/sparsesurg/models/sahc.py
        - lib/sparsesurg/models/weights.py
        - lib/sparsesurg/models/workflow.py
        - lib/sparsesurg/features/cache.py
        - lib/sparsesurg/pipeline/checkpoint.py
        - lib/sparsesurg/commands/cli.py
        - lib/sparsesurg/commands/cluster.py
        - lib/sparsesurg/speed/device.py
        - lib/sparsesurg/pipeline/experiment.py
        - lib/sparsesurg/pipeline/features.py
        - lib/sparsesurg/pipeline/links.py
        - lib/sparsesurg/pipeline/outputs.py
        - lib/sparsesurg/pipeline/predictions.py
        - lib/sparsesurg/progress.py
        - lib/sparsesurg/pipeline/run.py
        - lib/sparsesurg/commands/runner.py
        - lib/sparsesurg/pipeline/settings.py
        - lib/sparsesurg/speed/gpu.py
        - lib/sparsesurg/speed/layers.py
        - lib/sparsesurg/speed/precision.py
        - lib/sparsesurg/speed/startup.py
        - lib/sparsesurg/speed/threads.py
        - lib/sparsesurg/study/border.py
        - lib/sparsesurg/study/captions.py
        - lib/sparsesurg/study/check.py
        - lib/sparsesurg/evaluation/clicks.py
        - lib/sparsesurg/study/container.py
        - lib/sparsesurg/study/exports.py
        - lib/sparsesurg/study/folder.py
        - lib/sparsesurg/study/labels.py
        - lib/sparsesurg/study/masks.py
        - lib/sparsesurg/study/regions.py
        - lib/sparsesurg/study/runlength.py
        - lib/sparsesurg/study/sampling.py
        - lib/sparsesurg/study/splits.py
        - lib/sparsesurg/study/tables.py
        - lib/sparsesurg/study/vectors.py
        - lib/sparsesurg/study/video.py
        - lib/sparsesurg/views/charts.py
        - lib/sparsesurg/views/pictures.py
        - lib/sparsesurg/views/theme.py
        - lib/sparsesurg/views/timelines.py
      params:
        - all
        - by_study
        - timestamps
      outs:
        - runs/${key}/timestamps/timestamps.ipynb
        - runs/${key}/timestamps/run.json
        - runs/${key}/timestamps/scores.csv
        - runs/${key}/timestamps/budgets.csv
        - runs/${key}/timestamps/predictions
        - runs/${key}/timestamps/model.safetensors
        - runs/${key}/timestamps/timelines
        - runs/${key}/timestamps/suggestions.csv
      metrics:
        - runs/${key}/timestamps/metrics.json
      plots:
        - runs/${key}/timestamps/headline.csv:
            template: bar_horizontal
            x: value
            y: score
            title: timestamps on ${key}

  active_masks:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run active_masks --study "${item}" --out "runs/${key}/active_masks"
        --profile ${profile} --params params.yaml --set "features=runs/${key}/features"
        --set "state=state/${key}"
      deps:
        - ${item}
        - state
        - profiles/${profile}.yaml
        - runs/${key}/features/features
        - notebooks/active_masks.py
        - lib/sparsesurg/annotation/rounds.py
        - lib/sparsesurg/annotation/timings.py
        - lib/sparsesurg/commands/run.py
        - lib/sparsesurg/defaults.py
        - lib/sparsesurg/errors.py
        - lib/sparsesurg/files.py
        - lib/sparsesurg/kernels/crf.py
        - lib/sparsesurg/kernels/parts.py
        - lib/sparsesurg/kernels/pieces.py
        - lib/sparsesurg/limits.py
        - lib/sparsesurg/pipeline/budgets.py
        - lib/sparsesurg/metrics/masks.py
        - lib/sparsesurg/evaluation/paired.py
        - lib/sparsesurg/metrics/ranking.py
        - lib/sparsesurg/pipeline/scoreboard.py
        - lib/sparsesurg/models/clip_cnn.py
        - lib/sparsesurg/models/encoder.py
        - lib/sparsesurg/models/fovea.py
        - lib/sparsesurg/models/layers.py
        - lib/sparsesurg/models/sam.py
        - lib/sparsesurg/models/tools.py
        - lib/sparsesurg/models/weights.py
        - lib/sparsesurg/features/cache.py
        - lib/sparsesurg/pipeline/checkpoint.py
        - lib/sparsesurg/commands/cli.py
        - lib/sparsesurg/commands/cluster.py
        - lib/sparsesurg/speed/device.py
        - lib/sparsesurg/pipeline/experiment.py
        - lib/sparsesurg/pipeline/features.py
        - lib/sparsesurg/pipeline/outputs.py
        - lib/sparsesurg/pipeline/predictions.py
        - lib/sparsesurg/progress.py
        - lib/sparsesurg/pipeline/resume.py
        - lib/sparsesurg/pipeline/run.py
        - lib/sparsesurg/commands/runner.py
        - lib/sparsesurg/pipeline/settings.py
        - lib/sparsesurg/methods/training.py
        - lib/sparsesurg/speed/gpu.py
        - lib/sparsesurg/speed/precision.py
        - lib/sparsesurg/speed/startup.py
        - lib/sparsesurg/speed/threads.py
        - lib/sparsesurg/study/border.py
        - lib/sparsesurg/study/captions.py
        - lib/sparsesurg/study/check.py
        - lib/sparsesurg/study/clips.py
        - lib/sparsesurg/study/coco.py
        - lib/sparsesurg/study/container.py
        - lib/sparsesurg/study/folder.py
        - lib/sparsesurg/study/labels.py
        - lib/sparsesurg/study/masks.py
        - lib/sparsesurg/study/regions.py
        - lib/sparsesurg/study/runlength.py
        - lib/sparsesurg/study/sampling.py
        - lib/sparsesurg/study/splits.py
        - lib/sparsesurg/study/tables.py
        - lib/sparsesurg/study/vectors.py
        - lib/sparsesurg/study/video.py
        - lib/sparsesurg/views/charts.py
        - lib/sparsesurg/views/pictures.py
        - lib/sparsesurg/views/theme.py
      params:
        - all
        - by_study
        - active_masks
      outs:
        - runs/${key}/active_masks/active_masks.ipynb
        - runs/${key}/active_masks/run.json
        - runs/${key}/active_masks/scores.csv
        - runs/${key}/active_masks/budgets.csv
        - runs/${key}/active_masks/predictions
        - runs/${key}/active_masks/model.safetensors
        - runs/${key}/active_masks/effort
      metrics:
        - runs/${key}/active_masks/metrics.json
      plots:
        - runs/${key}/active_masks/headline.csv:
            template: bar_horizontal
            x: value
            y: score
            title: active_masks on ${key}

  surgmint:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run surgmint --study "${item}" --out "runs/${key}/surgmint"
        --profile ${profile} --params params.yaml --set "features=runs/${key}/features"
        --set "timelines=runs/${key}/timestamps"
      deps:
        - ${item}
        - runs/${key}/timestamps/timelines
        - profiles/${profile}.yaml
        - runs/${key}/features/features
        - notebooks/surgmint.py
        - lib/sparsesurg/commands/run.py
        - lib/sparsesurg/defaults.py
        - lib/sparsesurg/errors.py
        - lib/sparsesurg/files.py
        - lib/sparsesurg/kernels/discriminant.py
        - lib/sparsesurg/kernels/markov.py
        - lib/sparsesurg/kernels/parts.py
        - lib/sparsesurg/kernels/pieces.py
        - lib/sparsesurg/kernels/regions.py
        - lib/sparsesurg/kernels/warp.py
        - lib/sparsesurg/limits.py
        - lib/sparsesurg/metrics/anticipation.py
        - lib/sparsesurg/pipeline/budgets.py
        - lib/sparsesurg/metrics/detection.py
        - lib/sparsesurg/metrics/masks.py
        - lib/sparsesurg/metrics/ranking.py
        - lib/sparsesurg/pipeline/scoreboard.py
        - lib/sparsesurg/metrics/timelines.py
        - lib/sparsesurg/models/descriptor.py
        - lib/sparsesurg/models/encoder.py
        - lib/sparsesurg/models/flow.py
        - lib/sparsesurg/models/fpn.py
        - lib/sparsesurg/models/layers.py
        - lib/sparsesurg/models/mvit.py
        - lib/sparsesurg/models/proposer.py
        - lib/sparsesurg/models/sam.py
        - lib/sparsesurg/models/weights.py
        - lib/sparsesurg/models/workflow.py
        - lib/sparsesurg/features/cache.py
        - lib/sparsesurg/pipeline/checkpoint.py
        - lib/sparsesurg/commands/cli.py
        - lib/sparsesurg/commands/cluster.py
        - lib/sparsesurg/speed/device.py
        - lib/sparsesurg/pipeline/experiment.py
        - lib/sparsesurg/pipeline/features.py
        - lib/sparsesurg/pipeline/links.py
        - lib/sparsesurg/pipeline/outputs.py
        - lib/sparsesurg/pipeline/predictions.py
        - lib/sparsesurg/progress.py
        - lib/sparsesurg/pipeline/run.py
        - lib/sparsesurg/commands/runner.py
        - lib/sparsesurg/pipeline/settings.py
        - lib/sparsesurg/methods/training.py
        - lib/sparsesurg/speed/gpu.py
        - lib/sparsesurg/speed/layers.py
        - lib/sparsesurg/speed/precision.py
        - lib/sparsesurg/speed/startup.py
        - lib/sparsesurg/speed/threads.py
        - lib/sparsesurg/study/border.py
        - lib/sparsesurg/study/captions.py
        - lib/sparsesurg/study/check.py
        - lib/sparsesurg/study/coco.py
        - lib/sparsesurg/study/container.py
        - lib/sparsesurg/study/crops.py
        - lib/sparsesurg/study/folder.py
        - lib/sparsesurg/study/instances.py
        - lib/sparsesurg/study/keyframes.py
        - lib/sparsesurg/study/labels.py
        - lib/sparsesurg/study/masks.py
        - lib/sparsesurg/study/regions.py
        - lib/sparsesurg/study/runlength.py
        - lib/sparsesurg/study/sampling.py
        - lib/sparsesurg/study/splits.py
        - lib/sparsesurg/study/tables.py
        - lib/sparsesurg/study/vectors.py
        - lib/sparsesurg/study/video.py
        - lib/sparsesurg/views/charts.py
        - lib/sparsesurg/views/film.py
        - lib/sparsesurg/views/pictures.py
        - lib/sparsesurg/views/theme.py
        - lib/sparsesurg/views/timelines.py
      params:
        - all
        - by_study
        - surgmint
      outs:
        - runs/${key}/surgmint/surgmint.ipynb
        - runs/${key}/surgmint/run.json
        - runs/${key}/surgmint/scores.csv
        - runs/${key}/surgmint/budgets.csv
        - runs/${key}/surgmint/predictions
        - runs/${key}/surgmint/model.safetensors
        - runs/${key}/surgmint/exports
      metrics:
        - runs/${key}/surgmint/metrics.json
      plots:
        - runs/${key}/surgmint/headline.csv:
            template: bar_horizontal
            x: value
            y: score
            title: surgmint on ${key}

  report:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run report --study "${item}" --out "runs/${key}/report"
      deps:
        - ${item}
        - runs/${key}/features/features.ipynb
        - runs/${key}/tasot/tasot.ipynb
        - runs/${key}/tasot/scores.csv
        - runs/${key}/tasot/budgets.csv
        - runs/${key}/timestamps/timestamps.ipynb
        - runs/${key}/timestamps/scores.csv
        - runs/${key}/timestamps/budgets.csv
        - runs/${key}/active_masks/active_masks.ipynb
        - runs/${key}/active_masks/scores.csv
        - runs/${key}/active_masks/budgets.csv
        - runs/${key}/surgmint/surgmint.ipynb
        - runs/${key}/surgmint/scores.csv
        - runs/${key}/surgmint/budgets.csv
        - notebooks/report.py
        - lib/sparsesurg/commands/run.py
        - lib/sparsesurg/defaults.py
        - lib/sparsesurg/errors.py
        - lib/sparsesurg/files.py
        - lib/sparsesurg/kernels/parts.py
        - lib/sparsesurg/limits.py
        - lib/sparsesurg/pipeline/budgets.py
        - lib/sparsesurg/pipeline/scoreboard.py
        - lib/sparsesurg/models/encoder.py
        - lib/sparsesurg/models/weights.py
        - lib/sparsesurg/features/cache.py
        - lib/sparsesurg/commands/cli.py
        - lib/sparsesurg/commands/cluster.py
        - lib/sparsesurg/speed/device.py
        - lib/sparsesurg/pipeline/features.py
        - lib/sparsesurg/pipeline/outputs.py
        - lib/sparsesurg/progress.py
        - lib/sparsesurg/pipeline/run.py
        - lib/sparsesurg/commands/runner.py
        - lib/sparsesurg/pipeline/settings.py
        - lib/sparsesurg/speed/gpu.py
        - lib/sparsesurg/speed/precision.py
        - lib/sparsesurg/speed/startup.py
        - lib/sparsesurg/speed/threads.py
        - lib/sparsesurg/study/border.py
        - lib/sparsesurg/study/captions.py
        - lib/sparsesurg/study/check.py
        - lib/sparsesurg/study/container.py
        - lib/sparsesurg/study/folder.py
        - lib/sparsesurg/study/labels.py
        - lib/sparsesurg/study/masks.py
        - lib/sparsesurg/study/regions.py
        - lib/sparsesurg/study/runlength.py
        - lib/sparsesurg/study/sampling.py
        - lib/sparsesurg/study/tables.py
        - lib/sparsesurg/study/vectors.py
        - lib/sparsesurg/study/video.py
        - lib/sparsesurg/views/charts.py
        - lib/sparsesurg/views/effort.py
        - lib/sparsesurg/views/report.py
        - lib/sparsesurg/views/theme.py
      outs:
        - runs/${key}/report
