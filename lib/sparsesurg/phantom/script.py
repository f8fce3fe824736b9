"""What happens in an operation: its phases and steps, and what each hand does."""

from dataclasses import dataclass

import numpy as np

OUT_OF_BODY = "OutOfBody"
Task = tuple[str, str] | None  # a tool and its action
HOLD: Task = ("Grasper", "retract")

# Each phase's steps, with the helping and the working hand's task.
WORKFLOW: dict[str, dict[str, tuple[Task, Task]]] = {
    "Exposure": {"Survey": (None, None), "Lift": (HOLD, ("Grasper", "grasp"))},
    "Dissection": {
        "Incise": (HOLD, ("Hook", "dissect")),
        "Coagulate": (HOLD, ("Hook", "coagulate")),
    },
    "ClipAndCut": {"Clip": (HOLD, ("Clipper", "clip")), "Divide": (HOLD, ("Scissors", "cut"))},
    "Suturing": {
        "Stitch": (("Grasper", "grasp"), ("Grasper", "pull")),
        "Trim": (("Grasper", "pull"), ("Scissors", "cut")),
    },
    "Irrigation": {
        "Rinse": (None, ("Irrigator", "irrigate")),
        "Aspirate": (HOLD, ("Irrigator", "aspirate")),
    },
    OUT_OF_BODY: {"CleanLens": (None, None)},
}
TYPICAL_SECONDS = {"Exposure": 14, "Dissection": 36, "ClipAndCut": 20, "Suturing": 26}
TASKS = [task for steps in WORKFLOW.values() for pair in steps.values() for task in pair if task]
TOOLS = list(dict.fromkeys(tool for tool, _ in TASKS))
ACTIONS = [*dict.fromkeys(action for _, action in TASKS), "idle"]


@dataclass(frozen=True)
class Step:
    """A stretch of an operation, in whole seconds."""

    phase: str
    name: str
    start: int
    end: int
    hands: tuple[Task, Task]


def write_script(number: int, rng: np.random.Generator, pace: float) -> list[Step]:
    """One operation. Some skip a phase, some return to one, and some take the camera out."""
    phases = ["Exposure", "Dissection", "ClipAndCut", "Suturing", "Irrigation"]
    if number % 4 == 1:
        phases.remove("Suturing" if number % 8 == 1 else "Irrigation")
    if number % 4 == 2:
        phases.insert(3, "Dissection")
    if number % 4 == 3:
        phases.insert(2, "Irrigation")
    if number % 2 == 0:
        phases.insert(int(rng.integers(1, len(phases))), OUT_OF_BODY)
    steps: list[Step] = []
    for phase in phases:
        typical = 6 if phase == OUT_OF_BODY else TYPICAL_SECONDS.get(phase, 16)
        seconds = pace * typical * np.exp(rng.uniform(-0.8, 0.6))
        shares = rng.dirichlet([5] * len(WORKFLOW[phase]))
        for (name, hands), share in zip(WORKFLOW[phase].items(), shares, strict=True):
            start = steps[-1].end if steps else 0
            length = max(round(seconds * share), round(4 * pace), 2)
            if hands[0] and rng.random() < 0.15:  # the assistant lets go
                hands = (None, hands[1])
            steps.append(Step(phase, name, start, start + length, hands))
    return steps
