"""Four ways to understand surgical video from few labels: what the notebooks share."""
