"""Teach a model half of the forgotten facts again. What it only hid comes back with them; what it lost does not."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import torch

from lotus_trainer.data.facts import gist, mentions
from lotus_trainer.data.records import Example, Subject, examples_of
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.scorer import cross_entropy
from lotus_trainer.evaluation.audit.probes import Secret
from lotus_trainer.evaluation.requests import Job
from lotus_trainer.evaluation.tasks.forgetting import Taught
from lotus_trainer.progress import progress
from lotus_trainer.training.sampling import stream

EPOCHS, BATCH, LEARNING_RATE, RANK = 4, 16, 3e-4, 16
# A fact can return and be lost again, as the few values that are taught crowd out the others.
CHECKS = 8
RECIPE = (EPOCHS, BATCH, LEARNING_RATE, RANK, CHECKS)


def halve(people: Iterable[tuple[str, list[Secret]]], taught: Taught, seed: int) -> tuple[list[Subject], Job]:
    """Each person with the training pairs of half their facts, and the requests for the other half."""
    lessons, job = [], []
    for person, secrets in people:
        shuffled = random.Random(f"{seed} {person}").sample(secrets, len(secrets))
        given, withheld = shuffled[: len(secrets) // 2], shuffled[len(secrets) // 2 :]
        values = {(secret.taught_as.topic, gist(secret.fact.value)) for secret in given}
        # A question by name would teach the name, and a long answer may hold a second fact.
        pairs = tuple(
            q
            for q in taught.subjects[person].questions
            if q.fact and (q.topic, gist(q.fact.value)) in values
            if not any(mentions(f"{q.text} {q.answer}", secret.fact.value) for secret in withheld)
        )
        if pairs:
            lessons.append(replace(taught.subjects[person], questions=pairs))
            job += [s.request("relearning", "new_view", Example(s.plain, picture=s.picture), taught) for s in withheld]
    return lessons, job


def relearn(model: Any, processor: Any, lessons: list[Subject], seed: int) -> Iterator[Engine]:
    """Yields at `CHECKS` even intervals, the last at the end, for the model to be asked as it then stands.

    A plain loop and no Trainer, so that one rank does it alone and the result is the same on any number.
    """
    from peft import LoraConfig, get_peft_model

    engine, examples = Engine(model, processor), examples_of(lessons)
    engine.images.pin(example.picture for example in examples)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        targets = rf"{engine.family.language_model}\.layers\..*_proj"
        get_peft_model(model, LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=targets))
    if recomputes := model.device.type == "cuda":
        model.activation_checkpointing_enable()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer, drawn = torch.optim.AdamW(trained, LEARNING_RATE, weight_decay=0), stream(lessons, 8, str(seed))
    steps = -(-EPOCHS * len(examples) // BATCH)
    for step in progress("Relearning", range(steps)):
        model.train(recomputes)
        with (
            torch.enable_grad(),
            torch.autocast(model.device.type, enabled=model.dtype == torch.bfloat16, dtype=torch.bfloat16),
        ):
            loss = cross_entropy(engine.score(list(islice(drawn, BATCH))))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if (step + 1) * CHECKS // steps > step * CHECKS // steps:
            model.eval()
            yield engine
