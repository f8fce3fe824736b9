"""Describing videos in words, one window at a time."""
