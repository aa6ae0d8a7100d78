"""Image features with gradients, for a tower or a projector that is being trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lotus_trainer.data.pictures import Picture
from lotus_trainer.engine.images import ImageEncoder, processed
from lotus_trainer.families.base import Family


@dataclass(frozen=True)
class LiveVision:
    """Each trained module runs once for all pictures, because ZeRO-3 needs as many calls on every rank."""

    family: Family
    model: Any
    processor: Any
    frozen: ImageEncoder

    def features(self, pictures: Sequence[Picture]) -> list[Tensor]:
        encoded = {picture: self.frozen[picture] for picture in pictures}
        if outputs := [image.tower_output for image in encoded.values() if image.tower_output is not None]:
            projector = self.model.get_submodule(self.family.projector)
            joined = projector(torch.cat(outputs).to(self.model.device)).flatten(0, -2)
        else:
            images = [processed(self.processor, picture).to(self.model.device) for picture in encoded]
            joined = self.family.image_features(self.model, images)
        features = dict(zip(encoded, joined.split([len(image.features) for image in encoded.values()]), strict=True))
        return [features[picture] for picture in pictures]
