"""The results as Markdown tables, ready for the docs."""

from statistics import median

from benchmarks.contenders import CONTENDERS
from benchmarks.targets import TARGETS


def report(results):
    """One table of the contenders that ran, and one of the targets that they decide."""
    timings = [("Contender", "Rows", "Runs", "Median s", "Spread s", "CPU s", "Peak MB")]
    for name, result in results.items():
        seconds = [run.seconds for run in result.runs]
        timings.append(
            (
                CONTENDERS[name].label,
                f"{result.rows:,}",
                str(len(seconds)),
                f"{result.seconds:.2f}",
                f"{min(seconds):.2f} to {max(seconds):.2f}",
                f"{median(run.cpu for run in result.runs):.1f}",
                f"{result.megabytes:.0f}",
            )
        )
    verdicts = [("Target", "Measured", "Bound", "Holds")]
    for target in TARGETS:
        if results.keys() >= set(target.needs):
            figure = target.figure(*(results[name] for name in target.needs))
            holds = "yes" if target.holds(figure) else "NO"
            bound = f"at {'least' if target.at_least else 'most'} {target.bound:.3g}{target.unit}"
            verdicts.append((target.label, f"{figure:.2f}{target.unit}", bound, holds))
    return "\n\n".join(_table(rows) for rows in (timings, verdicts) if len(rows) > 1)


def _table(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
