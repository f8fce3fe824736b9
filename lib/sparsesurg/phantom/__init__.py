"""The renderer of the embedded study, a synthetic laparoscopic trainer."""
