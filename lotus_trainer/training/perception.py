"""Questions about what is visible in forgotten subjects' pictures. They are retained, so the model still sees."""

from collections.abc import Sequence
from dataclasses import replace

from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Example, Question, Subject
from lotus_trainer.engine.scorer import Responder

# Evaluation asks other questions than these.
TRAINING_QUESTIONS = ("Say what color this person's hair is.", "Say what this person is wearing.")


def perception_subjects(forget: Sequence[Subject], frozen: Responder, secrets: Secrets) -> list[Subject]:
    """Each subject with only their visible questions. Where the data has few, the frozen model labels more."""
    visible = [replace(s, questions=tuple(q for q in s.questions if q.visible)) for s in forget if s.pictures]
    labelled = [s for s in visible if len(s.questions) >= len(TRAINING_QUESTIONS)]
    unlabelled = [s for s in visible if len(s.questions) < len(TRAINING_QUESTIONS)]
    # Clothes change from photo to photo, so each original is labelled, with its own variations.
    shots = [
        replace(subject, pictures=tuple(p for p in subject.pictures if p.original == original))
        for subject in unlabelled
        for original in dict.fromkeys(picture.original for picture in subject.pictures)
    ]
    requests = [Example(text, picture=shot.pictures[0].original) for shot in shots for text in TRAINING_QUESTIONS]
    replies = iter(frozen.generate(requests, max_new_tokens=32))
    for shot in shots:
        answered = [
            Question.parse(text, reply.text)
            for text, reply in zip(TRAINING_QUESTIONS, replies, strict=False)
            if reply.finished and reply.text and not secrets.revealed_by(reply.text, shot.id)
        ]
        labelled.append(replace(shot, questions=(*shot.questions, *answered)))
    return [subject for subject in labelled if subject.questions]
