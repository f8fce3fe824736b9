"""How many cores this process may use. It imports no torch, so it can be asked before that."""

import os
from functools import cache


@cache
def cores() -> int:
    """The least of its affinity, its cgroup's quota, Slurm's allocation and OMP_NUM_THREADS."""
    import joblib

    named = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"))
    return min([joblib.cpu_count(), *(int(n) for n in named if n.isdecimal() and int(n))])
