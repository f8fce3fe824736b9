"""The runner, the cache and the command line."""
