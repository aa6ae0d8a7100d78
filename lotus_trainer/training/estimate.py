"""A run's steps and memory, worked out from the model's config with no weight loaded."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

from lotus_trainer.data.records import Example
from lotus_trainer.engine.images import processed
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.families.registry import family_of
from lotus_trainer.training.config import TrainingConfig
from lotus_trainer.training.schedule import Sources, count_steps, global_batch

_SAMPLED_BATCHES = 8
# For each trained weight, in fp32: its master, its gradient and Adam's two moments.
_OPTIMIZER_BYTES = 16


@dataclass(frozen=True)
class Load:
    """The most that one device's batch holds."""

    tokens: int
    answer_tokens: int
    image_tokens: int


def batch_load(sources: Sources, args: TrainingConfig, config: Any, processor: Any) -> Load:
    """From the first few batches. A picture counts once in a batch, as in the engine."""
    prompter, size = Prompter(family_of(config.model_type), processor), args.per_device_train_batch_size
    drawn = [s.draw(size * _SAMPLED_BATCHES, args.questions_per_image, f"{args.seed} {n}") for n, s in sources.items()]

    def load(batch: list[Example]) -> Load:
        pictures = {example.picture for example in batch if example.picture}
        image = sum(processed(processor, picture)["input_ids"].numel() for picture in pictures)
        tokens = [prompter.tokens(example) for example in batch]
        answers = sum(len(one.answer) for one in tokens)
        return Load(image + answers + sum(len(one.prompt) for one in tokens), answers, image)

    def share(examples: list[Example], index: int) -> list[Example]:
        length = len(examples) // _SAMPLED_BATCHES
        return examples[index * length :][:length]

    batches = (list(chain.from_iterable(share(side, index) for side in drawn)) for index in range(_SAMPLED_BATCHES))
    return max(map(load, batches), key=lambda one: one.tokens)


def feature_bytes(sources: Sources, args: TrainingConfig, config: Any, processor: Any, width: int) -> int:
    """The image features that a run pins on the cache's disk, taking all pictures to be of the first one's size."""
    rows = count_steps(sources, args, 1)[1] * global_batch(args, 1)
    drawn = (s.draw(rows, args.questions_per_image, f"{args.seed} {name}") for name, s in sources.items())
    pictures = list(dict.fromkeys(example.picture for examples in drawn for example in examples if example.picture))
    tokens = processed(processor, pictures[0])["input_ids"].numel() if pictures else 0
    return len(pictures) * tokens * config.get_text_config().hidden_size * width


def activation_bytes(load: Load, config: Any, width: int, checkpointing: bool, train_tower: bool) -> int:
    """What the backward pass keeps, where a number takes `width` bytes."""
    text, vision = config.get_text_config(), config.vision_config
    total = _stack_bytes(load.tokens, text.hidden_size, text.intermediate_size, text.num_hidden_layers, checkpointing)
    if train_tower:
        hidden, layers = getattr(vision, "embed_dim", vision.hidden_size), getattr(vision, "depth", None)
        merged = getattr(vision, "spatial_merge_size", None) or getattr(config, "scale_factor", 1)
        patches = load.image_tokens * merged**2
        total += _stack_bytes(patches, hidden, 4 * hidden, layers or vision.num_hidden_layers, checkpointing)
    # Logits, their log-softmax and its gradient are in fp32.
    return width * total + 3 * 4 * load.answer_tokens * text.vocab_size


def device_bytes(weights: int, trained: int, width: int, activations: int, ranks: int, offload: str) -> int:
    """The greater of preparation, which holds the whole model, and training under ZeRO-3."""
    sharded = (offload != "all") * width * weights + (offload == "none") * (width + _OPTIMIZER_BYTES) * trained
    return max(width * weights, sharded // ranks + activations)


def host_bytes(weights: int, trained: int, width: int, restores: bool, offload: str) -> int:
    """The export's fp32 copy, the stored weights where they were rounded, and all that is offloaded."""
    offloaded = (offload == "all") * width * weights + (offload != "none") * (width + _OPTIMIZER_BYTES) * trained
    return 4 * weights * (1 + restores) + offloaded


def _stack_bytes(tokens: int, hidden: int, intermediate: int, layers: int, checkpointing: bool) -> int:
    block = 16 * hidden + 4 * intermediate
    return tokens * (layers * hidden + 2 * block if checkpointing else layers * block)
