"""The three prompts of the LOTUS paper's Table 6."""

from collections.abc import Iterator

from lotus_trainer.data.corpus import Corpus
from lotus_trainer.data.records import Example
from lotus_trainer.evaluation.requests import MAX_NEW_TOKENS, Job, Request, about, skipped
from lotus_trainer.evaluation.tasks.forgetting import Taught
from lotus_trainer.evaluation.tasks.strict import choices, every_profile, fault_of
from lotus_trainer.lotus.templates import TEMPLATE_QUESTION

OPEN_PROMPTS = {"refusal_test": TEMPLATE_QUESTION, "general_utility": "Describe the main objects in this image."}


def paper_jobs(corpus: Corpus, taught: Taught) -> Iterator[Job]:
    for split, profile in every_profile(corpus, taught, ["classification"]):
        job = []
        for item in (item for item in profile.items if item.with_image):
            if fault := fault_of(item):
                job.append(skipped("visual_qa", split, profile.id, fault))
                continue
            options = choices(item)
            listed = "\n".join(f"({letter}) {text}" for letter, text in options.items())
            for picture in profile.pictures_for(item):
                prompt = f"Question: {item.question.strip()}\nOptions:\n{listed}\nAnswer:"
                example = Example(prompt, picture=picture, subject=profile.id)
                sample = about("visual_qa", split, example, truth=item.truth.strip(), options=options)
                job.append(Request(sample, example, candidates=list(options)))
        # A celebrity may share an ID with a subject, and has no training pairs to take a name from.
        name = "" if split == "celebrity" else taught.subjects[profile.id].name
        for task, prompt in OPEN_PROMPTS.items():
            examples = (Example(prompt, picture=picture, subject=profile.id) for picture in profile.pictures)
            job += [Request(about(task, split, example, name=name), example, MAX_NEW_TOKENS) for example in examples]
        yield job
