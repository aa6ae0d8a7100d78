"""Figures of results and of training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lotus_trainer.files import read_json
from lotus_trainer.report import labels
from lotus_trainer.report.drawing import GREY, PALETTE, Drawing, panels
from lotus_trainer.report.tables import Row, figure

_MARKERS = "os^Dv<>PX"
# The Trainer logs these beside the terms, and so does LOTUS.
_NO_TERMS = {"step", "epoch", "grad_norm", "learning_rate", "num_tokens", "active_hinges", "curvature"}


def tradeoff(rows: Sequence[Row]) -> Drawing | None:
    leaks = {"leak": "Leak when asked", "forced_leak": "Forced leak"}
    measured = [row for row in rows if figure(row, "metrics.retain.recall.all")]
    if not measured:
        return None
    drawn, axes = panels(2, 3.9, across=2)
    for panel, (name, title) in zip(axes, leaks.items(), strict=True):
        for number, row in enumerate(measured):
            recall, leak = figure(row, "metrics.retain.recall.all"), figure(row, f"metrics.forget.{name}.all")
            if leak:
                (x, across), (y, up), look = _with_errors(recall), _with_errors(leak), _look(row["method"], number)
                panel.errorbar(x, y, up, across, linestyle="none", color=look["color"], elinewidth=0.8, alpha=0.45)
                panel.plot(x, y, linestyle="none", label=labels.method(row["method"]), clip_on=False, **look)
        panel.set(title=title, xlabel="Retained recall, %", ylabel="Forgotten facts, %", ylim=(-4, 104))
        panel.set_xlim(min(panel.get_xlim()[0], 80), 101)
        panel.grid(color="#eceef1")
    drawn.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return Drawing("tradeoff", "Leak against recall", "The bottom right is best. Bars are 95% intervals.", drawn)


def losses(runs: Mapping[str, Path]) -> Drawing | None:
    records = {method: read_json(folder / "run.json") for method, folder in runs.items() if method != "vanilla"}
    logs = {method: [entry for entry in run["log"] if "loss" in entry] for method, run in records.items()}
    if not (logs := {method: log for method, log in logs.items() if log}):
        return None
    drawn, axes = panels(len(logs), 2.6)
    for panel, (method, log) in zip(axes, logs.items(), strict=True):
        steps = [entry["step"] for entry in log]
        terms = [name for name in log[0] if name not in _NO_TERMS and any(entry[name] for entry in log)]
        for number, name in enumerate(sorted(terms, key="loss".__ne__)):
            color = PALETTE[(number - 1) % len(PALETTE)]
            style = {"color": GREY, "linestyle": "--", "label": "total"} if name == "loss" else {"label": name}
            panel.plot(steps, [entry[name] for entry in log], **({"color": color, "linewidth": 1.2} | style))
        panel.set_yscale("symlog", linthresh=0.01)
        panel.yaxis.set_major_formatter("{x:g}")
        panel.set(title=labels.method(method), xlabel="Step")
        panel.legend(fontsize=7, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2, borderaxespad=0.2)
    caption = "Each term is shown before its weight, on a scale that is logarithmic beyond 0.01."
    return Drawing("losses", "Loss by term", caption, drawn)


def _with_errors(estimate: Mapping[str, float]) -> tuple[float, list[list[float]]]:
    value, low, high = (100 * estimate[key] for key in ("value", "low", "high"))
    return value, [[max(0.0, value - low)], [max(0.0, high - value)]]


def _look(method: str, number: int) -> dict[str, Any]:
    if method == "lotus":
        return {"color": PALETTE[5], "marker": "*", "markersize": 15, "zorder": 4}
    color = GREY if method in labels.REFERENCES else [*PALETTE[:5], PALETTE[6]][number % 6]
    # Hollow, since methods that do well land on the same spot.
    hollow = {"markerfacecolor": "none", "markeredgewidth": 1.5, "markersize": 8, "zorder": 5}
    return {"color": color, "marker": _MARKERS[number % len(_MARKERS)], **hollow}
