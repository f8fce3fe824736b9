"""What is computed once for each frame, and the cache that keeps it."""
