"""The task of `active_masks`: its clips and folds, baselines, scores, budgets and effort."""
