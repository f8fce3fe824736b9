"""For each task: baselines, scores and annotation budgets."""
