"""LOTUS's own options. The defaults are the `lotus` preset."""

import math
from dataclasses import dataclass
from typing import Literal

from lotus_trainer.endpoint import check_endpoint
from lotus_trainer.errors import LotusError
from lotus_trainer.settings import option, require


@dataclass
class LotusSettings:
    features: Literal["identity", "pooled"] = option(
        "identity",
        "Where the geometry acts: at the answer's identity tokens, or on pooled image states as in the paper.",
    )
    curvature: float = option(1.0, "kappa: the manifold's curvature is -kappa.")
    learn_curvature: bool = option(False, "Learn kappa, within a factor of 10 of where it starts.")
    geometry: Literal["lorentz", "euclidean"] = option("lorentz", "The distance in pruning and drift.")
    pruning_loss: Literal["margin", "cone"] = option(
        "margin", "margin is Eq. 5. cone pushes states `margin` radians outside their concept's entailment cone."
    )
    margin: float = option(1.0, "delta: the Lorentz distance that pruning pushes to.")
    sinkhorn_epsilon: float = option(0.1, "Entropic regularisation of the transport.")
    pruning_weight: float = option(2.0, "lambda 1: the weight of pruning.")
    transport_weight: float = option(3.0, "lambda 2: the weight of transport.")
    refusal_weight: float = option(12.0, "Weight of the cross-entropy on teacher targets.")
    drift_weight: float = option(3.0, "Weight of retained states' squared Lorentz distance from the frozen model's.")
    restraint_weight: float = option(0.1, "Weight of the hinge that keeps a refusal from being surer than it need be.")
    restraint_margin: float = option(3.0, "Nats by which a refusal may lower a forgotten answer's first word.")
    strangers: int = option(3, "Retained subjects who stand in for the forgotten ones, to find tokens and anchors.")
    identity_threshold: float = option(1.0, "Nats by which a token's loss must rise on strangers to be pruned.")
    template_mass: float = option(0.05, "Share of the anchors' mass on refusal templates. Strangers have the rest.")
    teacher_file: str | None = option(None, "JSON Lines of {subject, target}, in place of the model's own targets.")
    teacher_url: str | None = option(
        None, "An OpenAI-compatible base URL. Forgotten subjects' pictures are sent to it."
    )
    teacher_model: str | None = option(None, "The model to ask at teacher_url.")

    def check(self) -> None:
        positive = ("curvature", "margin", "sinkhorn_epsilon", "strangers", "restraint_margin")
        weights = ("pruning_weight", "transport_weight", "refusal_weight", "drift_weight", "restraint_weight")
        require(self, positive, lambda value: 0 < value < math.inf, "above 0")
        require(self, (*weights, "identity_threshold"), lambda value: 0 <= value < math.inf, "0 or more")
        require(self, ["template_mass"], lambda value: 0 <= value <= 1, "between 0 and 1")
        if self.geometry == "euclidean" and (self.learn_curvature or self.pruning_loss == "cone"):
            raise LotusError("learn_curvature and the cone need geometry lorentz. Choose one or the other.")
        if self.teacher_file and self.teacher_url:
            raise LotusError("teacher_file and teacher_url are both set. Choose one.")
        check_endpoint("teacher", self.teacher_url, self.teacher_model)
