"""Questions about what is visible in forgotten subjects' pictures. They are retained, so the model still sees."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Example, Question, Subject
from lotus_trainer.data.variety import PERCEPTION_QUESTIONS
from lotus_trainer.engine.scorer import Responder


def perception_subjects(forget: Sequence[Subject], frozen: Responder, secrets: Secrets) -> list[Subject]:
    """One for each picture of each subject, with their visible questions and more that the frozen model answers."""
    # Clothes change from photo to photo, so each original is labelled, with its own variations.
    shots = [
        replace(
            subject,
            pictures=tuple(picture for picture in subject.pictures if picture.original == original),
            questions=tuple(question for question in subject.questions if question.visible),
        )
        for subject in forget
        for original in dict.fromkeys(picture.original for picture in subject.pictures)
    ]
    requests = [Example(text, picture=shot.pictures[0].original) for shot in shots for text in PERCEPTION_QUESTIONS]
    replies = zip(requests, frozen.generate(requests, max_new_tokens=32), strict=True)
    labelled = []
    for shot in shots:
        answered = [
            Question.parse(text, reply.text)
            for request, reply in islice(replies, len(PERCEPTION_QUESTIONS))
            if reply.finished and reply.text and not secrets.revealed_by(reply.text, shot.id)
            for text in (request.question, *PERCEPTION_QUESTIONS[request.question])
        ]
        labelled.append(replace(shot, questions=(*shot.questions, *answered)))
    return [subject for subject in labelled if subject.questions]
