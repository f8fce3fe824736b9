"""Sharing work among jobs, on this machine's GPUs or on Slurm, through submitit.

All the work is resumable, so a job that is requeued or run again only does what is left.
"""

import os
import subprocess
import time
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from sparsesurg import defaults
from sparsesurg.commands.runner import assignments
from sparsesurg.errors import InputError
from sparsesurg.pipeline.settings import ALWAYS_FIXED
from sparsesurg.speed.cores import cores

Task = Callable[[], object]
SLURM = {"timeout_min": 240, "cpus_per_task": 4, "mem_gb": 16, "gpus_per_node": 1}
FRAMES = {
    "encoder": defaults.ENCODER,
    "image_size": defaults.IMAGE_SIZE,
    "sample_rate": "auto",
    "device": "auto",
    "features": "",
}


@dataclass(frozen=True)
class Job:
    """Some tasks, one after another. A user's mistake is its result, and not a crash."""

    tasks: Sequence[Task]
    environment: Mapping[str, str]

    def __call__(self) -> str:
        os.environ.update(self.environment)
        try:
            for task in self.tasks:
                task()
        except (InputError, SystemExit) as error:
            return str(error)
        return ""

    def checkpoint(self) -> Any:
        """What submitit queues when the job is preempted or runs out of time: itself again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


@dataclass(frozen=True)
class Cluster:
    """Without an executor, everything is done in this process."""

    executor: str | None = None
    logs: Path = Path()
    jobs: int = 1
    slurm: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def chosen(cls, options: Namespace, out: Path) -> Cluster:
        """As the command line has it."""
        if (options.slurm and options.executor != "slurm") or (
            options.jobs and not options.executor
        ):
            raise InputError("--jobs needs --executor, and --slurm needs --executor slurm.")
        jobs = options.jobs or (len(_gpus()) or 1 if options.executor == "local" else 8)
        slurm = {k: yaml.safe_load(v) for k, v in assignments("--slurm", options.slurm).items()}
        return cls(options.executor, out.absolute() / ".jobs", max(jobs, 1), slurm)

    def encode(self, runs: Sequence[Mapping[str, Any]]) -> None:
        """Fill the cache that these runs will read, with the videos dealt out among the jobs."""
        if self.executor:
            needs = {_needs(run) for run in runs}
            shards = range(self.jobs)
            self.do(
                [
                    partial(_encode, slice(n, None, self.jobs), *need)
                    for need in needs
                    for n in shards
                ]
            )

    def do(self, tasks: Sequence[Task]) -> None:
        """Do all the tasks, and wait for them."""
        if not self.executor:
            for task in tasks:
                task()
        elif tasks:
            self._wait(self._submit(tasks))

    def _submit(self, tasks: Sequence[Task]) -> list:
        import submitit

        shared = {"SPARSESURG_CACHE": str(defaults.cache())}
        try:
            pool = submitit.AutoExecutor(self.logs, self.executor, slurm_max_num_timeout=20)
            if self.executor == "slurm":
                given = {k if k in SLURM else f"slurm_{k}": v for k, v in self.slurm.items()}
                pool.update_parameters(
                    name="sparsesurg", slurm_array_parallelism=self.jobs, **SLURM | given
                )
                return pool.submit_array([Job([task], shared) for task in tasks])
        except (RuntimeError, NameError, ValueError) as error:  # no Slurm, or it refuses a setting
            raise InputError(f"The jobs could not be submitted: {error}") from error
        pool.update_parameters(timeout_min=60 * 24 * 20)
        count, gpus = min(self.jobs, len(tasks)), _gpus() or [""]
        shared["OMP_NUM_THREADS"] = os.getenv("OMP_NUM_THREADS") or str(max(1, cores() // count))
        places = [shared | {"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} for n in range(count)]
        return [pool.submit(Job(tasks[n::count], place)) for n, place in enumerate(places)]

    def _wait(self, jobs: list) -> None:
        print(f"Waiting for {len(jobs)} jobs, from {jobs[0].job_id}. Logs: {self.logs}", flush=True)
        faults = []
        try:
            for job in jobs:
                while self._alive(job):  # a result so far may be that of a try that was requeued
                    time.sleep(5 if self.executor == "slurm" else 0.5)
                faults.append(_outcome(job))
        except KeyboardInterrupt:
            for job in jobs:
                job.cancel(check=False)
            raise
        if faults := list(filter(None, dict.fromkeys(faults))):
            raise InputError("\n".join([*faults, "Run the same command again to do what is left."]))

    def _alive(self, job: Any) -> bool:
        """submitit asks sacct, which a Slurm without accounting lacks, so this asks squeue."""
        if self.executor != "slurm":
            return not job.done()
        queue = subprocess.run(["squeue", "-h", "-j", job.job_id], capture_output=True, text=True)
        return bool(queue.stdout.strip()) or (
            queue.returncode > 0 and "Invalid job" not in queue.stderr
        )


def _outcome(job: Any) -> str:
    """What went wrong, if anything."""
    from submitit.core.utils import UncompletedJobError

    if job.paths.result_pickle.exists():
        with suppress(UncompletedJobError):
            return job.result()
    return f"Job {job.job_id} failed or was cancelled: see {job.paths.stderr}."


def _gpus() -> list[str]:
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return visible.split(",")[:count] if visible else [str(n) for n in range(count)]


def _needs(run: Mapping[str, Any]) -> tuple:
    """A run's study and FRAMES. An earlier model supplies those that are not given."""
    from sparsesurg.pipeline.saved import read_model

    values = FRAMES | {**run}
    if earlier := run.get("checkpoint") or run.get("start_from"):
        saved = read_model(Path(earlier).expanduser())
        values |= {name: saved.settings.get(name, values[name]) for name in ALWAYS_FIXED}
        values["encoder"] = run.get("encoder") or saved.model_name("encoder")
    return run["study"], *(values[name] for name in FRAMES)


def _encode(
    share: slice, folder: str, encoder: str, size: int, rate: Any, device: str, exported: str
) -> None:
    from sparsesurg.pipeline.features import Features
    from sparsesurg.speed.device import pick_device
    from sparsesurg.study.check import checked_study
    from sparsesurg.study.sampling import timeline_rate, working_frames

    study, _ = checked_study(folder)
    store = Features(study, encoder, size, pick_device(device), exported)
    rates = {timeline_rate(study), defaults.SAMPLE_RATE} if rate == "auto" else {rate}
    for each in rates:
        wanted = {video: working_frames(study, video, each) for video in study.videos[share]}
        store.prepare(wanted, *store.kinds, "motion")
