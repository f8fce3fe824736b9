"""Tensors in, tensors out. A kernel imports nothing else of ours and touches no file."""
