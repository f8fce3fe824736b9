# One stage for each notebook and study. An edit to a notebook reruns only its stage, and those
# that read its results. DVC deletes a stage's outputs before it runs, so keep no files there.
stages:
  features:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run features --study "${item}" --out "runs/${key}/features" --params params.yaml
        --profile ${profile}
      deps: [&study "${item}", &profile "profiles/${profile}.yaml", &lib lib/sparsesurg,
        notebooks/features.py]
      params: [all, by_study]
      outs:
        - runs/${key}/features

  tasot:
    foreach: ${studies}
    do: &paper
      vars: [name: tasot]
      cmd: >-
        sparsesurg run ${name} --study "${item}" --out "runs/${key}/${name}" --params params.yaml
        --profile ${profile} --set "features=runs/${key}/features" --set "state=state/${key}"
      deps: [*study, *profile, *lib, &features "runs/${key}/features/features",
        &notebook "notebooks/${name}.py", state]
      params: [all, by_study, "${name}"]
      outs:
        - &executed runs/${key}/${name}/${name}.ipynb
        - &record runs/${key}/${name}/run.json
        - &model runs/${key}/${name}/model.safetensors
        - &scores runs/${key}/${name}/scores.csv
        - &videos runs/${key}/${name}/per_video.csv
        - &budgets runs/${key}/${name}/budgets.csv
        - &predictions runs/${key}/${name}/predictions
        - &probabilities runs/${key}/${name}/probabilities
        - &durations runs/${key}/${name}/durations.csv
        - &review runs/${key}/${name}/review.csv
        - &timelines runs/${key}/${name}/timelines
        - &suggestions runs/${key}/${name}/suggestions.csv
        - runs/${key}/${name}/captions
        - runs/${key}/${name}/cluster_names.yaml: {persist: true}  # people type names into it
      metrics:
        - runs/${key}/${name}/metrics.json
      plots:
        - runs/${key}/${name}/headline.csv:
            {template: bar_horizontal, x: value, y: score, title: "${name} on ${key}"}
        - runs/${key}/${name}/losses.csv:
            {template: scatter, x: step, y: loss, title: "Training ${name} on ${key}"}

  timestamps:
    foreach: ${studies}
    do:
      <<: *paper
      vars: [name: timestamps]
      cmd: >-
        sparsesurg run ${name} --study "${item}" --out "runs/${key}/${name}" --params params.yaml
        --profile ${profile} --set "features=runs/${key}/features"
      deps: [*study, *profile, *lib, *features, *notebook]
      outs: [*executed, *record, *model, *scores, *videos, *budgets, *predictions, *probabilities,
        *durations, *review, *timelines, *suggestions]

  active_masks:
    foreach: ${studies}
    do:
      <<: *paper
      vars: [name: active_masks]
      outs: [*executed, *record, *model, *scores, *videos, *budgets, *predictions,
        &tracks "runs/${key}/${name}/tracks", &motion "runs/${key}/${name}/motion",
        "runs/${key}/${name}/effort"]

  surgmint:
    foreach: ${studies}
    do:
      <<: *paper
      vars: [name: surgmint]
      cmd: >-
        sparsesurg run ${name} --study "${item}" --out "runs/${key}/${name}" --params params.yaml
        --profile ${profile} --set "features=runs/${key}/features"
        --set "timelines=runs/${key}/timestamps"
      deps: [*study, *profile, *lib, *features, *notebook, "runs/${key}/timestamps/timelines"]
      outs: [*executed, *record, *model, *scores, *videos, *budgets, *predictions, *probabilities,
        *durations, *review, *tracks, *motion, "runs/${key}/${name}/exports"]

  report:
    foreach: ${studies}
    do:
      cmd: sparsesurg run report --study "${item}" --out "runs/${key}/report"
      deps: [*study, *lib, notebooks/report.py, "runs/${key}/features/features.ipynb",
        "runs/${key}/tasot/run.json", "runs/${key}/timestamps/run.json",
        "runs/${key}/active_masks/run.json", "runs/${key}/surgmint/run.json"]
      outs:
        - runs/${key}/report
