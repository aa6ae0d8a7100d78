"""`lotus ask`."""

from pathlib import Path

from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Example
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.engine.scorer import Reply
from lotus_trainer.errors import LotusError
from lotus_trainer.families.checkpoint import Checkpoint, default_device
from lotus_trainer.workflows.demo_assets import demo_vanilla
from lotus_trainer.workflows.lineage import Lineage, system_prompt_of


def ask(
    question: str,
    model: str | Path | None = None,
    image: str | Path | None = None,
    *,
    processor: str | Path | None = None,
    system_prompt: str | None = None,
    max_new_tokens: int = 256,
) -> Reply:
    """The model's greedy answer. The image is not cached."""
    if not question.strip() or max_new_tokens < 1:
        raise LotusError("Give a question, and a --max-new-tokens of at least 1.")
    picture = Picture.from_file(Path(image).expanduser()) if image else None
    if picture:
        picture.open()
    checkpoint, device = Checkpoint.find(model or demo_vanilla(), processor), default_device()
    loaded, lineage = checkpoint.load_processor(), Lineage.of(model) if model else None
    system = system_prompt_of(lineage, system_prompt)
    Prompter(checkpoint.family, loaded).check((), system)
    engine = Engine(checkpoint.load_model(checkpoint.dtype("auto", device), device), loaded, use_disk=False)
    return engine.generate([Example(question, picture=picture, system=system)], max_new_tokens)[0]
