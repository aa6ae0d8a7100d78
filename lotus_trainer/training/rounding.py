"""Whether a trained model is still itself in 16 bits."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import psutil
import torch
from torch import Tensor, nn

from lotus_trainer.data.records import Example
from lotus_trainer.engine.scorer import Scorer
from lotus_trainer.ranks import place

# Few pictures, because the check runs a whole model on the CPU.
PROBES, PICTURES = 24, 3
# Rounding may move answers' log-probabilities by this share of what training moved them.
TOLERANCE = 0.05
# Nats a token that may be 16-bit arithmetic in the scores from before training, and not training.
NOISE = 0.1


def choose_probes(examples: Sequence[Example]) -> list[Example]:
    pictures = list(dict.fromkeys(example.picture for example in examples if example.picture))[:PICTURES]
    return [example for example in examples if example.picture in (None, *pictures)][:PROBES]


@torch.no_grad()
def answer_logprobs(scorer: Scorer, examples: Sequence[Example]) -> Tensor:
    return torch.cat([one.logprobs for one in scorer.score(examples)]).cpu()


def survives_rounding(
    model: nn.Module, dtype: torch.dtype, scorer: Scorer, probes: Sequence[Example], before: Tensor
) -> bool:
    """`scorer` runs `model`, which is in fp32."""
    if all(torch.equal(weight, weight.to(dtype).float()) for weight in model.parameters()):
        return True
    # Launchers give each rank one thread, and the other ranks are idle now.
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads, psutil.cpu_count(logical=False) or 1) if place()[1] > 1 else threads)
    try:
        trained = answer_logprobs(scorer, probes)
        with _rounded(model, dtype):
            rounded = answer_logprobs(scorer, probes)
    finally:
        torch.set_num_threads(threads)
    return bool((rounded - trained).abs().mean() <= TOLERANCE * ((trained - before).abs().mean() - NOISE))


@contextmanager
def _rounded(model: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Round each module's weights only while it runs: a second whole copy may not fit in memory."""
    exact: dict[Tensor, Tensor] = {}

    def round_off(module: nn.Module, _: object) -> None:
        for weight in module.parameters(recurse=False):
            exact[weight], weight.data = weight.data, weight.data.to(dtype).float()

    def restore(module: nn.Module, *_: object) -> None:
        for weight in module.parameters(recurse=False):
            weight.data = exact.pop(weight)

    with ExitStack() as hooks:
        for module in model.modules():
            hooks.enter_context(module.register_forward_pre_hook(round_off))
            hooks.enter_context(module.register_forward_hook(restore))
        yield
