# One stage for each notebook and study. Outputs persist, because DVC would otherwise delete a
# person's files with them; a run replaces all of its own results, and only when it is complete.
stages:
  features:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run features --study "${item}" --out "runs/${key}/features" --params params.yaml
        --profile ${profile}
      deps: ["${item}", "profiles/${profile}.yaml", notebooks/features.py, lib/sparsesurg]
      params: [all, by_study]
      outs: [{"runs/${key}/features": {persist: true}}]

  tasot:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run tasot --study "${item}" --out "runs/${key}/tasot" --params params.yaml
        --profile ${profile} --set "features=runs/${key}/features" --set "state=state/${key}"
      deps: ["${item}", "profiles/${profile}.yaml", notebooks/tasot.py, lib/sparsesurg,
        "runs/${key}/features/features", state]
      params: [all, by_study, tasot]
      outs: [{"runs/${key}/tasot": {persist: true}}]

  timestamps:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run timestamps --study "${item}" --out "runs/${key}/timestamps" --params params.yaml
        --profile ${profile} --set "features=runs/${key}/features"
      deps: ["${item}", "profiles/${profile}.yaml", notebooks/timestamps.py, lib/sparsesurg,
        "runs/${key}/features/features"]
      params: [all, by_study, timestamps]
      outs: [{"runs/${key}/timestamps": {persist: true}}]

  active_masks:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run active_masks --study "${item}" --out "runs/${key}/active_masks" --params params.yaml
        --profile ${profile} --set "features=runs/${key}/features" --set "state=state/${key}"
      deps: ["${item}", "profiles/${profile}.yaml", notebooks/active_masks.py, lib/sparsesurg,
        "runs/${key}/features/features", state]
      params: [all, by_study, active_masks]
      outs: [{"runs/${key}/active_masks": {persist: true}}]

  surgmint:
    foreach: ${studies}
    do:
      cmd: >-
        sparsesurg run surgmint --study "${item}" --out "runs/${key}/surgmint" --params params.yaml
        --profile ${profile} --set "features=runs/${key}/features"
        --set "timelines=runs/${key}/timestamps"
      deps: ["${item}", "profiles/${profile}.yaml", notebooks/surgmint.py, lib/sparsesurg,
        "runs/${key}/features/features", "runs/${key}/timestamps/timelines"]
      params: [all, by_study, surgmint]
      outs: [{"runs/${key}/surgmint": {persist: true}}]

  report:
    foreach: ${studies}
    do:
      cmd: sparsesurg run report --study "${item}" --out "runs/${key}/report"
      deps: ["${item}", notebooks/report.py, lib/sparsesurg, "runs/${key}/features",
        "runs/${key}/tasot", "runs/${key}/timestamps", "runs/${key}/active_masks",
        "runs/${key}/surgmint"]
      outs: [{"runs/${key}/report": {persist: true}}]
