"""A first call pays for imports and for loading kernels. Whichever side ran first would be charged for them."""

from typing import Any

import torch
from peft import LoraConfig

from lotus_trainer.data.records import examples_of
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.scorer import cross_entropy
from perf.bench import Workload, cold_bench
from perf.models import twin
from perf.plain_evaluation import PlainGenerator
from perf.plain_training import LANGUAGE_MAPS, PlainTrainer


def warm_up(workload: Workload, model: Any, processor: Any) -> None:
    """Two questions on each side, with a cache that is then thrown away."""
    with cold_bench(Workload(workload.model, 1, 1, 1, pixels=workload.pixels), model, processor) as bench:
        examples = examples_of(bench.data.training().forget)[:2]
        images = {picture: picture.open() for picture in examples[0].pictures}
        PlainGenerator(twin(model), processor).generate(examples[:1], [list(images.values())], 2)
        adapted = twin(model)
        plain = PlainTrainer(adapted, processor, LoraConfig(r=16, target_modules=LANGUAGE_MAPS), rows=1)
        plain.backward({"retain": examples[:1]}, images)
        plain.update()
        engine = Engine(adapted, processor, use_disk=False)
        with torch.autocast(model.device.type, torch.bfloat16, bench.in_bf16):
            loss = cross_entropy(engine.score(examples))
        loss.backward()
        engine.generate(examples, 2)
