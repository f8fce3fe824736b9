"""Timelines with no labels: the clusters that each patient's video shares with the others'."""
