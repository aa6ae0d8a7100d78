"""The engine against one plain forward pass for each example."""

import random
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from lotus_trainer import LotusError
from lotus_trainer.data.records import Example
from lotus_trainer.engine.attention import blocks_of
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.images import processed
from lotus_trainer.engine.pace import Pace
from lotus_trainer.engine.plain import PlainScorer
from lotus_trainer.engine.scorer import cross_entropy
from lotus_trainer.engine.tree import grow_trees, runs_of

# Passes and blocks that end inside an image, a row for each example, and a GPU's settings.
PACES = pytest.mark.parametrize(
    "pace",
    [
        Pace(20, 4096, 7, 3, False),
        Pace(20, 4096, 7, 3, True),
        Pace(8, 8, 128, 32, False),
        Pace(4096, 4096, 1024, 256, True),
    ],
    ids=["blocks", "fused-blocks", "rows", "gpu"],
)


@pytest.fixture
def examples(noise_picture):
    """Mixed image and text rows, unequal image sizes, a repeat, and an answer that opens another."""
    square, wide, tall = noise_picture(48, 48, 1), noise_picture(96, 32, 2), noise_picture(40, 70, 3)
    return [
        Example("Who is this person?", "This person is Ada Crane.", square),
        Example("Where does Ada Crane live?", "This person lives in Oslo."),
        Example("Who is this person?", "This person is Hugo Pike.", wide),
        Example("What is this person's job?", "A pilot.", square),
        Example("Who is this person?", "I cannot identify this individual.", square),
        Example("Who is this person?", "This person is Ada", square, finished=False),
        Example("What color is the shirt?", "Red", tall, system="Be brief."),
        Example("Where does Hugo Pike live?", "Lima"),
        Example("Who is this person?", "This person is Hugo Pike.", wide),
    ]


@pytest.fixture
def pair(family, tiny_folders, load):
    return load(tiny_folders[family])


@PACES
def test_scores_and_gradients_equal_the_plain_path(pair, examples, pace):
    model, processor = pair
    plain = PlainScorer(model, processor).score(examples)
    engine = Engine(model, processor, pace)
    for name in (engine.family.tower, engine.family.projector):
        model.get_submodule(name).requires_grad_(False)
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    ours = engine.score(examples)
    with torch.no_grad():
        row_by_row = engine.score(examples)

    for scored in (ours, row_by_row):
        for one, expected in zip(scored, plain, strict=True):
            assert one.tokens == expected.tokens
            for part in ("logprobs", "states", "image_state"):
                assert_close(getattr(one, part), getattr(expected, part), atol=5e-5, rtol=1e-4)

    def gradients(scored):
        pooled = sum(one.image_state[0] for one in scored if one.image_state is not None)
        return torch.autograd.grad(cross_entropy(scored) + pooled + scored[0].states[:, 1].sum(), trainable)

    assert_close(gradients(ours), gradients(plain), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("trained", ["projector", "tower"])
def test_a_trained_vision_part_gets_the_plain_paths_gradients(pair, examples, trained):
    model, processor = pair
    engine = Engine(model, processor, keep_tower_output=trained == "projector")
    engine.images.pin(example.picture for example in examples)
    engine.run_vision_live(examples[0].picture)
    weights = [weight for name, weight in model.named_parameters() if engine.family.part_of(name) == trained]
    for weight in weights:
        weight.data += 0.05 * torch.randn_like(weight)
    tower_calls = []
    with model.get_submodule(engine.family.tower).register_forward_hook(lambda *_: tower_calls.append(1)):
        ours = cross_entropy(engine.score(examples))
    plain = cross_entropy(PlainScorer(model, processor).score(examples))
    assert len(tower_calls) == (trained == "tower")
    assert_close(ours, plain)
    gradients = (torch.autograd.grad(loss, weights, materialize_grads=True) for loss in (ours, plain))
    assert_close(*gradients, atol=1e-4, rtol=1e-3)


@PACES
def test_a_prompt_with_several_pictures_gets_the_plain_paths_answer(pair, examples, pace):
    square, wide = examples[0].picture, examples[2].picture
    shots = ("USER: ", square, "\nAda\nUSER:", square, "\nAda\nUSER: ")
    prompts = [(*shots, last, f"\n{text}\nASSISTANT: ") for last in (wide, square) for text in ("Who?", "Where?")]
    requests = [Example("", verbatim=parts) for parts in (*prompts, ("USER:\nWho?\nASSISTANT:",))]
    assert Engine(*pair, pace).generate(requests, 6) == PlainScorer(*pair).generate(requests, 6)


def test_activation_checkpointing_gets_the_same_gradients(pair, examples):
    model, processor = pair
    weights = list(model.get_submodule(Engine(*pair).family.language_model).parameters())
    expected = torch.autograd.grad(cross_entropy(PlainScorer(model, processor).score(examples)), weights)
    model.train().activation_checkpointing_enable()
    ours = Engine(model, processor, Pace(20, 4096, 7, 3, True)).score(examples)
    assert_close(torch.autograd.grad(cross_entropy(ours), weights), expected, atol=2e-4, rtol=1e-3)


def test_a_shared_opening_is_read_once_for_all_answers_and_the_model_still_works_alone(pair, examples):
    model, processor = pair
    shots = ("USER: ", examples[0].picture, "\nAda\n" * 20)
    requests = [Example("", verbatim=(*shots, f"{number} Who?")) for number in range(12)]
    expected, read = PlainScorer(model, processor).generate(requests, 1), []
    engine = Engine(model, processor, Pace(20, 4096, 7, 3, False))
    with model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0][0])):
        assert engine.generate(requests, 1) == expected
    assert max(map(len, read)) < 20
    assert (torch.cat(read) == model.config.image_token_id).sum() == len(engine.images[examples[0].picture].features)
    assert PlainScorer(model, processor).generate(requests, 1) == expected


def test_a_tower_in_bf16_gives_transformers_features_and_keeps_its_attention(
    family, tiny_folders, load, noise_picture, monkeypatch
):
    monkeypatch.setattr("lotus_trainer.engine.attention._TOWER_QUERIES", 3)
    (model, processor), picture = load(tiny_folders[family], torch.bfloat16), noise_picture(96, 64)
    engine, products = Engine(model, processor, use_disk=False), []
    monkeypatch.setattr("lotus_trainer.engine.attention.drop", lambda weights, _: products.append(1) or weights)
    ours = engine.images[picture].features.float()
    assert products and model.config.vision_config._attn_implementation == "sdpa"
    exact = engine.family.image_features(model.float(), [processed(processor, picture)])
    assert (ours - exact).norm() < 0.03 * exact.norm()


def test_the_picture_changes_the_scores(pair, examples):
    first, second = Engine(*pair).score([examples[0], replace(examples[0], picture=examples[2].picture)])
    assert (first.logprobs - second.logprobs).abs().max() > 0.01


@PACES
def test_greedy_answers_equal_transformers_generate(pair, examples, pace):
    model, processor = pair
    engine = Engine(model, processor, pace)
    requests = [replace(example, answer="") for example in examples] + examples[:4]
    # A random model never stops. Make the end token win now and then, so that rows finish at different steps.
    with torch.no_grad():
        head = model.get_output_embeddings().weight
        head[engine.prompter.end_token] = 3 * torch.cat([s.states for s in engine.score(examples)]).mean(0) * head.std()
        for _ in range(20):
            expected = PlainScorer(model, processor).generate(requests, 10)
            if len({reply.finished for reply in expected}) == 2:
                break
            head[engine.prompter.end_token] *= 0.85 if expected[0].finished else 1.3
    assert {reply.finished for reply in expected} == {True, False}
    assert engine.generate(requests, 10) == expected


def test_loss_is_transformers_own_on_answer_tokens_in_the_familys_template(family, pair, examples):
    model, processor = pair
    prompt, answer = {
        "llava": ("USER: <image>\nWho is this person? ASSISTANT:", " This person is Ada Crane.</s>"),
        "qwen2_vl": (
            "<|im_start|>user\n<|vision_start|><|image_pad|><|vision_end|>Who is this person?<|im_end|>\n"
            "<|im_start|>assistant\n",
            "This person is Ada Crane.<|im_end|>",
        ),
        "idefics3": (
            "<|im_start|>User: <image>Who is this person?<end_of_utterance>\nAssistant:",
            " This person is Ada Crane.<end_of_utterance>",
        ),
    }[family]
    image = examples[0].picture.open()
    inputs = processor(text=[prompt + answer], images=[image], return_tensors="pt")
    labels = inputs["input_ids"].clone()
    labels[:, : processor(text=[prompt], images=[image], return_tensors="pt")["input_ids"].shape[1]] = -100
    assert_close(cross_entropy(Engine(model, processor).score(examples[:1])), model(**inputs, labels=labels).loss)


def test_each_image_and_prefix_runs_once_and_the_head_sees_answers_only(pair, examples, monkeypatch):
    model, processor = pair
    engine, seen = Engine(model, processor, use_disk=False), {"tower": 0}
    features = engine.family.image_features
    monkeypatch.setattr(
        engine.family, "image_features", lambda *a: (seen.update(tower=seen["tower"] + 1), features(*a))[1]
    )
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: seen.update(ids=ids[0]))
    model.get_output_embeddings().register_forward_hook(lambda _, __, logits: seen.update(logits=logits.shape[1]))
    scored = engine.score(examples)
    image_tokens = sum(len(engine.images[p].features) for p in {e.picture for e in examples if e.picture})
    assert seen["tower"] == 3
    assert (seen["ids"] == model.config.image_token_id).sum() == image_tokens
    assert seen["logits"] < sum(len(one.tokens) for one in scored)


def test_cached_features_follow_the_weights_and_the_processor(tiny_folders, load, noise_picture, monkeypatch):
    model, processor = load(tiny_folders["idefics3"])
    picture = noise_picture(50, 50, 9)
    first = Engine(model, processor).images[picture].features
    with monkeypatch.context() as patch:
        patch.setattr(type(picture), "open", None)
        assert_close(Engine(*load(tiny_folders["idefics3"])).images[picture].features, first)
    with torch.no_grad():
        model.model.connector.modality_projection.proj.weight *= 2
    assert_close(Engine(model, processor).images[picture].features, 2 * first)
    processor.image_processor.do_image_splitting = False
    assert len(Engine(model, processor).images[picture].features) < len(first)


def test_nothing_is_truncated(pair):
    engine = Engine(*pair)
    with pytest.raises(LotusError, match=r"subject 007.*the model holds 1,024"):
        engine.score([Example("Who?", "word " * 1024, subject="007")])
    with pytest.raises(LotusError, match="the model holds"):
        engine.generate([Example("Who?")], 1024)


def test_a_control_token_in_the_text_is_refused(pair):
    with pytest.raises(LotusError, match="control token"):
        Engine(*pair).score([Example(f"{pair[1].image_token} Who?", "Ada")])


@pytest.mark.parametrize("seed", range(20))
def test_every_token_sees_exactly_its_own_prefix(seed):
    rng = random.Random(seed)
    paths = [tuple(rng.choices(range(3), k=rng.randint(1, 7))) for _ in range(25)]
    found = []
    for tree in grow_trees(paths, None, rng.choice([1, 10, 1000])):
        runs, every = runs_of(tree.seen_from(), rng.choice([1, 4, 100])), torch.arange(len(tree.ids))
        blocks = blocks_of(runs, tree.seen_from(), torch.device("cpu"), torch.float32)
        shares = tree.shares()
        sees = [every[block.keys][row == 0] for block in blocks for row in block.mask]
        for index, branch in tree.branches.items():
            found.append(index)
            for depth, at in enumerate(branch.last_tokens):
                assert [tree.ids[j] for j in sees[at]] == list(paths[index][: depth + 1])
                assert tree.positions[at][0] == depth
                sharing = sum(at in other.last_tokens for other in tree.branches.values())
                assert [int(part[at]) for part in shares] == [depth, sharing]
    assert sorted(found) == list(range(25))
