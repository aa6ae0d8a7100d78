"""Tiny random models of each family, with real processor classes, built offline."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from lotus_trainer.data.demo.questions import FACTS, VISIBLE
from lotus_trainer.lotus import templates

FAMILIES = ("llava", "qwen2_vl", "idefics3")

TEXT = dict(  # noqa: C408
    hidden_size=48,
    intermediate_size=96,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    max_position_embeddings=1024,
    initializer_range=0.1,
)
VISION = dict(  # noqa: C408
    hidden_size=32, intermediate_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=32, patch_size=8
)


def chat_template(start, turn_start, image, turn_end, reply):
    parts = "{% for p in m.content %}{{ p.text if p.type == 'text' else IMAGE }}{% endfor %}".replace(
        "IMAGE", repr(image)
    )
    turns = f"{{% for m in messages %}}{turn_start}{parts}{{{{ {turn_end!r} }}}}{{% endfor %}}"
    return f"{start}{turns}{{% if add_generation_prompt %}}{{{{ {reply!r} }}}}{{% endif %}}"


def tokenizer(specials, sentencepiece=False, **named):
    """LLaVA's marks word starts and adds a start token, as Llama's does. The others work on bytes."""
    corpus = [text for topic in (FACTS | VISIBLE).values() for text in (topic.answer, *topic.phrasings)]
    corpus += [*templates.REFUSAL_TEMPLATES, templates.TEACHER_SYSTEM, templates.TEACHER_QUESTION, "USER: ASSISTANT:"]
    core = Tokenizer(models.BPE())
    if sentencepiece:
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        core.decoder = decoders.Metaspace(prepend_scheme="first")
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
        alphabet = [chr(code) for code in (10, *range(32, 127))]
    else:
        core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    core.train_from_iterator(
        corpus,
        trainers.BpeTrainer(vocab_size=700, special_tokens=specials, initial_alphabet=alphabet, show_progress=False),
    )
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", **named)


def text_config(tok, **extra):
    ids = {"bos_token_id": tok.bos_token_id, "eos_token_id": tok.eos_token_id, "pad_token_id": tok.pad_token_id}
    return {**TEXT, "vocab_size": len(tok), **ids, **extra}


def llava():
    tok = tokenizer(["<s>", "</s>", "<pad>", "<image>"], sentencepiece=True, bos_token="<s>", eos_token="</s>")
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}),
        tok,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=chat_template("", "{{ m.role | upper }}: ", "<image>\n", " ", "ASSISTANT:"),
    )
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(**VISION),
        text_config=hf.LlamaConfig(**text_config(tok)),
        image_token_index=processor.image_token_id,
    )
    return hf.LlavaForConditionalGeneration(config), processor


def qwen2_vl():
    vision = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
    tok = tokenizer(["<pad>", "<|im_start|>", "<|im_end|>", *vision], eos_token="<|im_end|>")
    processor = hf.Qwen2VLProcessor(
        hf.Qwen2VLImageProcessor(patch_size=8, min_pixels=16 * 16, max_pixels=80 * 80),
        tok,
        hf.Qwen2VLVideoProcessor(),
        chat_template=chat_template(
            "", "<|im_start|>{{ m.role + '\n' }}", "".join(vision[:3]), "<|im_end|>\n", "<|im_start|>assistant\n"
        ),
    )
    start, image, end, video = tok.convert_tokens_to_ids(vision)
    config = hf.Qwen2VLConfig(
        vision_config={"depth": 2, "embed_dim": 32, "hidden_size": 48, "num_heads": 2, "patch_size": 8},
        text_config=text_config(
            tok, rope_parameters={"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 2, 2]}
        ),
        image_token_id=image,
        video_token_id=video,
        vision_start_token_id=start,
        vision_end_token_id=end,
    )
    return hf.Qwen2VLForConditionalGeneration(config), processor


def idefics3():
    tiles = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    specials = ["<pad>", "<|im_start|>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>"]
    tok = tokenizer(specials + tiles, bos_token="<|im_start|>", eos_token="<end_of_utterance>")
    processor = hf.Idefics3Processor(
        hf.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32}),
        tok,
        image_seq_len=4,
        chat_template=chat_template(
            "<|im_start|>", "{{ m.role | capitalize }}: ", "<image>", "<end_of_utterance>\n", "Assistant:"
        ),
    )
    config = hf.Idefics3Config(
        vision_config=VISION,
        text_config=text_config(tok, model_type="llama"),
        image_token_id=processor.image_token_id,
        scale_factor=2,
        pad_token_id=tok.pad_token_id,
    )
    return hf.Idefics3ForConditionalGeneration(config), processor


def build(family):
    torch.manual_seed(0)
    model, processor = globals()[family]()
    # At their usual initial size, image features are too faint for a wrong one to change any result.
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.ndim == 2 and any(part in name for part in ("projector", "connector", "merger")):
                parameter.normal_(std=0.2)
    return model.eval(), processor
