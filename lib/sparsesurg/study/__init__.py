"""The study folder: videos, their frames and their labels."""
