"""Figures of hidden states (the paper's Figures 2, 4, 5 and 6), from each run's states.npz."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import Circle
from matplotlib.ticker import LogLocator, MaxNLocator
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from lotus_trainer.files import STATES
from lotus_trainer.report import labels
from lotus_trainer.report.drawing import BLUE, GREEN, GREY, ORANGE, PINK, Drawing, panels

# At the radius that training gives them, mean states would be a dot in the middle of the disk.
_FARTHEST = 3
States = Mapping[str, np.ndarray]


def state_drawings(runs: Mapping[str, Path]) -> list[Drawing | None]:
    """Vanilla's run is among them. A run whose states are not finite has nothing to draw."""
    loaded = {method: dict(np.load(folder / STATES)) for method, folder in runs.items()}
    states = {method: one for method, one in loaded.items() if all(np.isfinite(part).all() for part in one.values())}
    if "forget_facts" not in (vanilla := states.pop("vanilla", {})) or not states:
        return []
    shown = "lotus" if "lotus" in states else next(iter(states))
    return [_tsne(vanilla, states), _geometry(vanilla, shown, states[shown]), _layers(vanilla, states)]


def poincare(tangent: np.ndarray) -> np.ndarray:
    """The exponential map at curvature -1, seen in the Poincaré disk."""
    radius = np.linalg.norm(tangent, axis=-1, keepdims=True)
    return np.tanh(radius / 2) * tangent / radius.clip(min=1e-12)


def change_by_layer(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(questions, blocks, hidden) twice to (blocks,): the mean of |after - before| / |before|."""
    return (np.linalg.norm(after - before, axis=-1) / np.linalg.norm(before, axis=-1).clip(min=1e-12)).mean(0)


def _tsne(vanilla: States, states: Mapping[str, States]) -> Drawing:
    drawn, axes = panels(len(states), 3.0 if len(states) > 1 else 4.2)
    strangers = vanilla.get("retain_facts", vanilla["templates"][:0])
    for panel, (method, own) in zip(axes, states.items(), strict=True):
        groups = [vanilla["forget_facts"], own["forget_facts"], strangers, vanilla["templates"]]
        points = np.concatenate(groups)
        flat = TSNE(perplexity=min(30, (len(points) - 1) / 3), random_state=0).fit_transform(points)
        before, after, others, templates = np.split(flat, np.cumsum([len(group) for group in groups[:-1]]))
        panel.add_collection(
            LineCollection(list(np.stack([before, after], 1)), color=GREY, linewidth=0.5, label="Drift")
        )
        panel.scatter(*others.T, s=9, color="#c4c8cf", label="Anchors: strangers")
        panel.scatter(*templates.T, s=45, color="black", marker="*", label="Anchors: refusals")
        panel.scatter(*before.T, s=13, color=GREEN, label="Before", zorder=3)
        panel.scatter(*after.T, s=13, color=ORANGE, marker="^", label="After", zorder=3)
        panel.set(title=labels.method(method), xticks=[], yticks=[])
    drawn.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, columnspacing=1)
    caption = (
        "t-SNE of the last state from which each forgotten fact is predicted, on held-out questions. Strangers are "
        "retained people, in vanilla. Each panel has its own embedding, and t-SNE keeps neighbours, not distances."
    )
    return Drawing("tsne", "States before and after", caption, drawn)


def _geometry(vanilla: States, method: str, own: States) -> Drawing | None:
    if "forget_pairs" not in vanilla:
        return None
    pairs = np.stack([vanilla["forget_pairs"], own["forget_pairs"]])
    # The projection is not centred, so that the origin stays the manifold's.
    plane = PCA(2, random_state=0).fit(pairs.reshape(-1, pairs.shape[-1])).components_
    tangent = pairs @ plane.T
    tangent *= _FARTHEST / np.linalg.norm(tangent, axis=-1).max()
    drawn, axes = panels(2, 4.2, across=2)
    for panel, title, points in zip(
        axes, ("Tangent space", "Poincaré disk"), (tangent, poincare(tangent)), strict=True
    ):
        for name, color, (images, texts) in zip(
            ("Vanilla", labels.method(method)), (BLUE, PINK), points.swapaxes(1, 2), strict=True
        ):
            panel.add_collection(
                LineCollection(list(np.stack([images, texts], 1)), color=GREY, linewidth=0.4, alpha=0.6)
            )
            panel.scatter(*images.T, s=22, color=color, label=f"{name}: image", zorder=3)
            panel.scatter(*texts.T, s=40, color=color, marker="*", label=f"{name}: answer", zorder=3)
        panel.plot(0, 0, "+", color="black")
        panel.set(title=title, aspect="equal")
    axes[0].set_adjustable("datalim")
    axes[1].add_patch(Circle((0, 0), 1, fill=False, color="black", linewidth=0.8))
    axes[1].set(xlim=(-1.03, 1.03), ylim=(-1.03, 1.03))
    axes[1].set_axis_off()
    drawn.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    caption = (
        f"Forgotten people's mean image and answer states on their two principal axes, scaled to radius {_FARTHEST}. "
        "Lines join a pair. "
        "The disk is the same plane under the exponential map, which keeps pairs together by construction."
    )
    return Drawing("geometry", "Tangent space and Poincaré disk", caption, drawn)


def _layers(vanilla: States, states: Mapping[str, States]) -> Drawing:
    sides = {side: title for side, title in labels.PEOPLE.items() if f"{side}_blocks" in vanilla}
    everyone = {"vanilla": vanilla, **states}
    sizes = np.array([np.linalg.norm(one["forget_blocks"], axis=-1).mean(0) for one in everyone.values()]).clip(1e-6)
    changes = {
        side: np.array([change_by_layer(vanilla[f"{side}_blocks"], one[f"{side}_blocks"]) for one in everyone.values()])
        for side in sides
    }
    # One method that wrecks the model would leave every other row black.
    scale = Normalize(0, min(1.5, max(1e-6, *(change.max() for change in changes.values()))))
    drawn, axes = panels(1 + len(sides), 0.9 + 0.24 * len(everyone))
    size = _heatmap(axes[0], "Size, forgotten people", sizes, LogNorm())
    for panel, (side, title) in zip(axes[1:], sides.items(), strict=True):
        change = _heatmap(panel, f"Change, {title.lower()}", changes[side], scale)
    axes[0].set_yticks(range(len(everyone)), map(labels.method, everyone))
    drawn.colorbar(size, ax=axes[0], format="{x:g}", ticks=LogLocator(subs=(1, 3))).minorticks_off()
    drawn.colorbar(change, ax=axes[-1], extend="max")
    caption = "Each block's output where a fact is predicted: its length, and its move as a share of vanilla's length."
    return Drawing("layers", "Activations by layer", caption, drawn)


def _heatmap(panel: Any, title: str, values: np.ndarray, scale: Normalize) -> Any:
    panel.set(title=title, xlabel="Block", yticks=[])
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return panel.imshow(values, aspect="auto", cmap="inferno", norm=scale, interpolation="nearest")
