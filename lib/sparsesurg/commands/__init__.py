"""The command line, the runner, sweeps and the cluster."""
