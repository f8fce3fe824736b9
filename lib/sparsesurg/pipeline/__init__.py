"""One run: its settings, features, checkpoint and outputs."""
