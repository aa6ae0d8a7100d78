"""Each picture through the frozen tower and projector once, remembered on disk by content."""

import os
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
import transformers
import xxhash
from PIL.Image import Image
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from lotus_trainer.data.pictures import Picture
from lotus_trainer.engine.attention import faster_tower
from lotus_trainer.engine.store import PinnedFiles, SharedFiles
from lotus_trainer.errors import LotusError
from lotus_trainer.families.base import Family
from lotus_trainer.files import digest
from lotus_trainer.progress import progress

# Raise this when the same key would give other features, as after a change to `Picture.open`.
_CACHE_VERSION = 4
# Pictures whose features stay in memory, and pictures that are decoded ahead of the tower.
_RECENT, _AHEAD = 64, 8


@dataclass(frozen=True, eq=False)
class EncodedImage:
    """What a picture expands to in a prompt: image tokens, and any markers that its family puts among them."""

    ids: Tensor  # (tokens,)
    positions: Tensor  # (3, tokens), counted from the first
    features: Tensor  # (image tokens, hidden)
    tower_output: Tensor | None = None

    def serialised(self) -> bytes:
        return save({name: part for name, part in vars(self).items() if part is not None})


def processed(processor: Any, picture: Picture, opened: Image | None = None) -> Any:
    """The processor's tokens and pixels for one picture alone."""
    image = opened or picture.open()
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
        self._shared, self._pinned = SharedFiles() if use_disk else None, PinnedFiles()
        self._key = self._encoder_digest() if use_disk else ""
        self._recent: OrderedDict[str, EncodedImage] = OrderedDict()
        self._lengths: dict[str, int] = {}

    def pin(self, pictures: Iterable[Picture | None]) -> None:
        """These never meet the tower again. Under ZeRO-3, a rank that ran it alone would hang the others."""
        wanted = [p for p in dict.fromkeys(pictures) if p and self._name(p) not in self._pinned]
        if not wanted:
            return
        for picture, opened in progress("Encoding images", self._opened_ahead(wanted), len(wanted)):
            name, encoded = self._name(picture), self._get(picture, opened)
            if not (self._shared and self._pinned.link(name, self._shared.path(name))):
                self._pinned.write(name, encoded.serialised())

    def prepare(self, pictures: Iterable[Picture]) -> None:
        """Encode those that the disk lacks, faster than asking for each would."""
        if self._shared:
            new = [p for p in dict.fromkeys(pictures) if self._name(p) not in self._lengths]
            for picture, opened in self._opened_ahead(new):
                self._get(picture, opened)

    def features(self, pictures: Sequence[Picture]) -> list[Tensor]:
        return [self[picture].features for picture in pictures]

    def length(self, picture: Picture) -> int:
        """Its number of tokens in a prompt."""
        return self._lengths.get(self._name(picture)) or len(self[picture].ids)

    def __getitem__(self, picture: Picture) -> EncodedImage:
        return self._get(picture, None)

    def _name(self, picture: Picture) -> str:
        """It begins with the picture's digest, by which one person's entries can be found and deleted."""
        return f"{picture.digest}-{picture.variation}{picture.alteration}-{self._key}.safetensors"

    def _opened_ahead(self, pictures: Sequence[Picture]) -> Iterator[tuple[Picture, Image | None]]:
        """Each picture, decoded by another thread unless its features are at hand."""

        def opened(picture: Picture) -> tuple[Picture, Image | None]:
            name = self._name(picture)
            known = name in self._recent or (self._shared and self._shared.path(name).exists())
            return picture, None if known else picture.open()

        waiting: deque[Future[tuple[Picture, Image | None]]] = deque()
        with ThreadPoolExecutor(min(_AHEAD, os.cpu_count() or 1)) as pool:
            for picture in pictures:
                waiting.append(pool.submit(opened, picture))
                if len(waiting) > _AHEAD:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def _get(self, picture: Picture, opened: Image | None) -> EncodedImage:
        name = self._name(picture)
        self._recent[name] = encoded = self._recent.pop(name, None) or self._fetch(name, picture, opened)
        self._lengths[name] = len(encoded.ids)
        if len(self._recent) > _RECENT:
            self._recent.popitem(last=False)
        return encoded

    def _fetch(self, name: str, picture: Picture, opened: Image | None) -> EncodedImage:
        if name in self._pinned:
            return EncodedImage(**load(self._pinned.read(name)))
        if self._shared and (content := self._shared.read(name)):
            with suppress(SafetensorError):
                return EncodedImage(**load(content))
        encoded = self._encode(picture, opened)
        if self._shared:
            self._shared.write(name, encoded.serialised())
        return encoded

    @torch.no_grad()
    def _encode(self, picture: Picture, opened: Image | None) -> EncodedImage:
        """One at a time: in a batch, a picture's features would be rounded according to its company."""
        model, family, seen = self._model, self._family, list[Tensor]()
        inputs = processed(self._processor, picture, opened).to(model.device)
        with (
            torch.autocast(model.device.type, enabled=False),
            faster_tower(model),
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
