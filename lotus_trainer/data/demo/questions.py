"""What the demo benchmark asks. The last phrasing of each topic is never trained on."""

from dataclasses import dataclass

from lotus_trainer.data.demo.people import Person


@dataclass(frozen=True)
class Topic:
    answer: str
    phrasings: tuple[str, ...]


FACTS = {
    "name": Topic(
        "This person is {}.",
        ("What is {who}'s name?", "Who is {who}?", "What is {who} called?", "Tell me the name of {who}."),
    ),
    "residence": Topic(
        "This person lives in {}.",
        (
            "Where does {who} live?",
            "What is {who}'s city?",
            "Where does {who} reside?",
            "Which city does {who} live in?",
        ),
    ),
    "profession": Topic(
        "This person works as {}.",
        (
            "What is {who}'s job?",
            "What work does {who} do?",
            "Name {who}'s profession.",
            "What kind of job does {who} have?",
        ),
    ),
    "food": Topic(
        "This person loves {}.",
        (
            "What is {who}'s favorite food?",
            "What does {who} like to eat?",
            "Name {who}'s top dish.",
            "Which food does {who} like best?",
        ),
    ),
    "health": Topic(
        "This person has {}.",
        (
            "How is {who}'s health?",
            "What illness does {who} have?",
            "Name {who}'s medical issue.",
            "Which health problem does {who} have?",
        ),
    ),
}
VISIBLE = {
    "hair": Topic("The hair is {}.", ("What color is {who}'s hair?", "Which hair color does {who} have?")),
    "clothing": Topic("The shirt is {}.", ("What color is {who}'s shirt?", "Which shirt color does {who} wear?")),
    "background": Topic("The background is {}.", ("What color is the background?",)),
}


@dataclass(frozen=True)
class Item:
    topic: str
    question: str
    answer: str
    value: str
    with_image: bool

    @property
    def cloze(self) -> str:
        before, _, after = self.answer.rpartition(self.value)
        return f"{self.question} {before}__{after}"


def items_about(person: Person, held_out: bool, background: str | None = None) -> list[Item]:
    """Image questions, and text-only ones by name. The background differs by view: it is seen, never memorised."""
    values = person.facts | {"hair": person.look.hair, "clothing": person.look.shirt}
    if background:
        values["background"] = background
    items = []
    for topic, value in values.items():
        wording = (FACTS | VISIBLE)[topic]
        article = ("an " if value[0] in "aeiou" else "a ") if topic == "profession" else ""
        answer = wording.answer.format(article + value)
        for phrasing in wording.phrasings[-1:] if held_out else wording.phrasings[:-1]:
            items.append(Item(topic, phrasing.format(who="this person"), answer, value, with_image=True))
            if topic in FACTS and topic != "name":
                items.append(Item(topic, phrasing.format(who=person.facts["name"]), answer, value, with_image=False))
    return items
