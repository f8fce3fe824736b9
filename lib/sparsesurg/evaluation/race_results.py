"""A race's figures as the Markdown tables of docs/performance.md."""

from collections import defaultdict

from sparsesurg.evaluation.race import Race
from sparsesurg.files import csv_text, save
from sparsesurg.pipeline.run import Run

RACED = "Work | Beside | Ours | Theirs | Times as fast | Target | MB; theirs | Outputs differ by"
TIMED = "Work | Time | Limit | MB"
OTHERS = "Work | Method | Figure | Value"
IN_COLUMNS = ("seconds", "limit", "peak_memory_mb", "speedup", "target", "allowed")


def publish(race: Race, run: Run) -> str:
    """Record the run, and give its tables and verdicts. If a task failed, they are an error."""
    text = "\n\n".join([f"On {race.device}:", *tables(race), "\n".join(race.verdicts())])
    save(run.out / "scores.csv", csv_text(race.table()))
    run.record("finished", text)
    if race.faults:
        raise RuntimeError(text)
    return text


def tables(race: Race) -> list[str]:
    """What was timed beside a baseline, what was timed alone, and every other figure."""
    figures = defaultdict[tuple[str, str, str], dict[str, float]](dict)
    for task, method, variant, name, value in race.rows:
        figures[task, method, variant][name] = value
    raced_tasks = {task for (task, _, _), values in figures.items() if "speedup" in values}
    raced, timed, others = [], [], []
    for (task, method, variant), values in figures.items():
        if "speedup" in values:
            both = figures[task, "ours", ""], figures[task, variant, ""]
            times = [_duration(one["seconds"]) for one in both]
            memory = "; ".join(filter(None, map(_memory, both)))
            gap = f"{values['gap']:.1g}" if "gap" in values else ""
            ratio, target = _number(values["speedup"]), _number(values["target"])
            raced.append([task, variant, *times, ratio, target, memory, gap])
            continue
        if "limit" in values or ("seconds" in values and task not in raced_tasks):
            limit = _duration(values["limit"]) if "limit" in values else ""
            timed.append([task, _duration(values["seconds"]), limit, _memory(values)])
        for name in (name for name in values if name not in IN_COLUMNS):
            figure = f"{name} from {variant}" if variant else name.replace("_", " ")
            others.append([task, method, figure, _number(values[name])])
    headed = (RACED, raced), (TIMED, timed), (OTHERS, others)
    return [_markdown(header.split(" | "), rows) for header, rows in headed if rows]


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _duration(seconds: float) -> str:
    return f"{_number(seconds)} s" if seconds >= 1 else f"{_number(1000 * seconds)} ms"


def _memory(values: dict[str, float]) -> str:
    return f"{values['peak_memory_mb']:,.0f}" if "peak_memory_mb" in values else ""
