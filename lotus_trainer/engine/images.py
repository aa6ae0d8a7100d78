"""Each picture through the frozen tower and projector once, remembered on disk by content."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
import transformers
import xxhash
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from lotus_trainer.cache import cache_folder
from lotus_trainer.data.pictures import Picture
from lotus_trainer.errors import LotusError
from lotus_trainer.families.base import Family
from lotus_trainer.files import digest, staged
from lotus_trainer.progress import progress

# Raise this when the same key would give other features, as after a change to `Picture.open`.
_CACHE_VERSION = 2
_RECENT = 64


@dataclass(frozen=True, eq=False)
class EncodedImage:
    """What a picture expands to in a prompt: image tokens, and any markers that its family puts among them."""

    ids: Tensor  # (tokens,)
    positions: Tensor  # (3, tokens), counted from the first
    features: Tensor  # (image tokens, hidden)
    tower_output: Tensor | None = None


def processed(processor: Any, picture: Picture) -> Any:
    """The processor's tokens and pixels for one picture alone."""
    image = picture.open()
    try:
        return processor(text=[processor.image_token], images=[image], add_special_tokens=False, return_tensors="pt")
    except ValueError as error:
        raise LotusError(f"{picture.origin}: the model's processor rejects this image: {error}") from None


class ImageEncoder:
    """With `keep_tower_output`, it also holds what a projector that is being trained takes in."""

    def __init__(
        self, family: Family, model: Any, processor: Any, use_disk: bool = True, keep_tower_output: bool = False
    ) -> None:
        self._family, self._model, self._processor = family, model, processor
        self._keep_tower_output = keep_tower_output
        self._key = self._encoder_digest() if use_disk else None
        self._pinned: dict[Picture, EncodedImage] = {}
        self._recent: OrderedDict[Picture, EncodedImage] = OrderedDict()

    def pin(self, pictures: Iterable[Picture | None]) -> None:
        """Hold these in memory. Under ZeRO-3, a rank that ran the tower alone would hang the others."""
        wanted = [picture for picture in dict.fromkeys(pictures) if picture and picture not in self._pinned]
        if wanted:
            self._pinned |= {picture: self[picture] for picture in progress("Encoding images", wanted)}

    def features(self, pictures: Sequence[Picture]) -> list[Tensor]:
        return [self[picture].features for picture in pictures]

    def __getitem__(self, picture: Picture) -> EncodedImage:
        if picture in self._pinned:
            return self._pinned[picture]
        if picture not in self._recent:
            self._recent[picture] = self._fetch(picture)
        self._recent.move_to_end(picture)
        if len(self._recent) > _RECENT:
            self._recent.popitem(last=False)
        return self._recent[picture]

    def _fetch(self, picture: Picture) -> EncodedImage:
        if self._key is None:
            return self._encode(picture)
        path = (
            cache_folder("features")
            / f"{picture.digest}-{picture.variation}{picture.alteration}-{self._key}.safetensors"
        )
        with suppress(FileNotFoundError, SafetensorError):
            return EncodedImage(**load(path.read_bytes()))
        encoded = self._encode(picture)
        with staged(path) as draft:
            draft.write_bytes(save({name: part for name, part in vars(encoded).items() if part is not None}))
        return encoded

    @torch.no_grad()
    def _encode(self, picture: Picture) -> EncodedImage:
        model, family, seen = self._model, self._family, list[Tensor]()
        inputs = processed(self._processor, picture).to(model.device)
        with (
            torch.autocast(model.device.type, enabled=False),
            model.get_submodule(family.projector).register_forward_pre_hook(lambda _, given: seen.append(given[0])),
        ):
            features = family.image_features(model, [inputs])
        parts = [inputs["input_ids"][0], family.image_positions(model, inputs), features]
        return EncodedImage(*(part.cpu().contiguous() for part in parts + seen[: self._keep_tower_output]))

    def _encoder_digest(self) -> str:
        """Of the vision weights alone, so that a model and its unlearned copies share features."""
        weights = xxhash.xxh3_128()
        for name, parameter in self._model.named_parameters():
            if self._family.part_of(name) != "language":
                if not parameter.numel():
                    raise LotusError("The model is already sharded. Load it before the ZeRO-3 config is made.")
                weights.update(parameter.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
        config, processor = self._model.config, self._processor
        vision = {key: value for key, value in config.vision_config.to_dict().items() if key not in _INCIDENTAL}
        settings = {key: value for key, value in vars(config).items() if key.startswith(("vision_f", "projector"))}
        return digest(
            _CACHE_VERSION,
            self._keep_tower_output,
            weights.hexdigest(),
            self._model.dtype,
            self._model.device.type,
            transformers.__version__,
            sorted(vision.items()),
            sorted(settings.items()),
            processor.to_json_string(),
            sorted(processor.tokenizer.get_added_vocab().items()),
        )[:32]


_INCIDENTAL = {"_name_or_path", "dtype", "transformers_version"}
