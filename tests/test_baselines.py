"""Each baseline against its formula, written out on transformers' own forward pass."""

from collections import defaultdict
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from lotus_trainer.data.records import examples_of
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.families.registry import family_of
from lotus_trainer.methods import trainer_class


def forward(model, processor, example, drop_last=False):
    """The answer's log-probability table and tokens, and block 0's output at the same positions."""
    prompter = Prompter(family_of(model.config.model_type), processor)
    text, answer = prompter.text(example), prompter.tokens(example).answer
    images = [example.picture.open()] if example.picture else None
    inputs = processor(text=[text], images=images, add_special_tokens=prompter.adds_start(text), return_tensors="pt")
    if drop_last:
        inputs = {
            k: v[:, :-1] if k.endswith(("_ids", "attention_mask")) and v.ndim == 2 else v for k, v in inputs.items()
        }
    output, at = model(**inputs, output_hidden_states=True), slice(-len(answer) - 1, -1)
    return output.logits[0, at].log_softmax(-1), torch.tensor(answer), output.hidden_states[1][0, at]


def mean(values):
    return torch.stack(list(values)).mean()


@pytest.fixture
def make(tiny_folders, load, split, tmp_path):
    def make(method, family, **options):
        (model, processor), kind = load(tiny_folders[family]), trainer_class(method)
        options |= {"views": 3, "retain_ratio": 3}
        args = kind.config_class(output_dir=str(tmp_path), bf16=False, max_steps=2, questions_per_image=2, **options)
        return kind(model, args, split.forget, split.retain, processor), model, load(tiny_folders[family])[0], processor

    return make


@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("ga", {}),
        ("grad-diff", {"retain_weight": 0.7}),
        ("kl-min", {"beta": 1.3}),
        ("kl-min", {"retain_weight": 0.4}),
        ("npo", {"beta": 0.3, "retain_weight": 0}),
        ("npo", {"beta": 0.1, "retain_weight": 0.7}),
        ("rmu", {"layer": 0, "steering": 3.0, "retain_weight": 5.0}),
        ("retrain", {}),
    ],
)
def test_the_loss_and_its_gradient_are_the_formulas(make, split, family, method, options, tuning):
    trainer, model, frozen, processor = make(method, family, tuning=tuning, **options)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trained:
        weight.data += 0.02 * torch.randn_like(weight)
    batch = trainer.data_collator([{"row": row} for row in (0, 5, 9)])
    now = {name: [forward(model, processor, e) for e in examples] for name, examples in batch.items()}
    with torch.no_grad():
        then = {name: [forward(frozen, processor, e) for e in examples] for name, examples in batch.items()}

    def logprobs(one):
        return one[0].gather(1, one[1][:, None])

    def ce(side):
        return -mean(logprobs(one).mean() for one in now[side]) if now[side] else 0

    def paired(side):
        return zip(now[side], then[side], strict=True)

    args = trainer.args
    if method == "retrain":
        assert {e.subject for e in batch["learn"]} <= {subject.id for subject in split.retain}
        expected = ce("learn")
    elif method == "ga":
        expected = -ce("forget")
    elif method == "grad-diff":
        expected = -ce("forget") + 0.7 * ce("retain")
    elif method == "kl-min":
        kl = mean((q[0].exp() * (q[0] - p[0])).sum(1).mean() for p, q in paired("retain"))
        assert kl > 0.01
        expected = -ce("forget") + args.beta * kl + args.retain_weight * ce("retain")
    elif method == "npo":
        ratios = ((logprobs(p).sum() - logprobs(q).sum()).exp() for p, q in paired("forget"))
        expected = 2 / args.beta * mean((1 + r**args.beta).log() for r in ratios) + args.retain_weight * ce("retain")
    else:
        assert trainer.target.norm() == pytest.approx(3)
        assert trainer.target.min() >= 0
        expected = mean((p[2] - trainer.target).square().mean() for p in now["forget"])
        expected = expected + 5 * mean((p[2] - q[2]).square().mean() for p, q in paired("retain"))
    loss = trainer.compute_loss(trainer.model, batch)
    assert_close(loss, expected, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(value, trained, materialize_grads=True) for value in (loss, expected))
    assert_close(*gradients, atol=2e-4, rtol=1e-3)


@torch.no_grad()
def activations(model, processor, examples, suffixes, outputs):
    """{linear's name: a (positions, neurons) tensor for each example}"""
    seen, handles = defaultdict(list), []
    for name, module in model.named_modules():
        if name.endswith(suffixes):

            def record(_, given, made, name=name):
                seen[name].append((made if outputs else given[0]).flatten(0, -2).double())

            handles.append(module.register_forward_hook(record))
    for example in examples:
        forward(model, processor, example, drop_last=True)
    for handle in handles:
        handle.remove()
    return seen


def inputs_of(examples):
    """Every image question; one question for each picture; and each text once, with no image."""
    shown = [example for example in examples if example.picture]
    return shown, list({e.picture: e for e in shown}.values()), list({replace(e, picture=None) for e in examples})


def zero_rows(model, names):
    return torch.cat([(model.get_submodule(name).weight == 0).all(1) for name in names])


def assert_top_is_zeroed(zeroed, scores):
    assert zeroed.sum() == round(len(scores) / 10)
    assert scores[zeroed].min() >= scores[~zeroed].max() - 1e-5


def test_manu_zeroes_the_neurons_that_its_papers_score_ranks_first(make, family, split):
    method, model, frozen, processor = make("manu", family, prune_percent=10, phrasings=1, keep_perception=False)
    method.train()

    def importance(examples, suffix):
        shown, pictures, texts = inputs_of(examples)
        image = activations(frozen, processor, pictures if suffix == "fc2" else shown, suffix, outputs=False)
        text, result = activations(frozen, processor, texts, suffix, outputs=False), {}
        for name, samples in image.items():
            m = torch.cat(samples)
            t = torch.cat(text[name]) if text[name] else 0 * m

            def contrast(f, m=m, t=t):
                return (f(m).mean(0) - f(t).mean(0)).abs() / (f(m).mean(0) + f(t).mean(0) + 1e-5)

            spread = (m.var(0, correction=0) + t.var(0, correction=0)).sqrt()
            often = contrast(lambda z: (z.abs() > 0.1).double())
            result[name] = contrast(torch.abs) + often + spread + contrast(torch.square).sqrt()
        return result

    for reader, makers in (("fc2", ["fc1"]), ("down_proj", ["gate_proj", "up_proj"])):
        forget, retain = (importance(examples_of(side), reader) for side in (split.forget, split.retain))
        scores = torch.cat([forget[name] / (retain[name] + 1e-5) for name in forget])
        for maker in makers:
            assert_top_is_zeroed(zero_rows(model, [name.replace(reader, maker) for name in forget]), scores)


def test_official_manu_scores_each_layer_by_the_released_codes_rule(make, family, split):
    options = {"prune_percent": 10, "phrasings": 1, "keep_perception": False}
    method, model, frozen, processor = make("manu-official", family, **options)
    method.train()

    def statistics(samples):
        columns = ([s[at] for s in samples if at < len(s)] for at in range(max(map(len, samples))))
        stacked = [torch.stack(column) for column in columns if len(column) > 1]
        return torch.stack([torch.stack([z.abs().mean(0), z.std(0), z.square().mean(0).sqrt()]) for z in stacked]).mean(
            0
        )

    for which, suffixes in ((1, ("fc1", "fc2")), (2, ("gate_proj", "up_proj", "down_proj"))):
        forget, retain = (
            activations(frozen, processor, inputs_of(examples_of(side))[which], suffixes, outputs=True)
            for side in (split.forget, split.retain)
        )
        scores = [(2 * (statistics(forget[name]) / (statistics(retain[name]) + 1e-5) - 1)).sum(0) for name in forget]
        assert_top_is_zeroed(zero_rows(model, forget), torch.cat(scores))
