"""The sources that can vote on new items, as a model stores them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Question:
    """What a language model is told before each item. It holds no address and no key."""

    classes: list[str]
    instructions: str  # the system message
    around: list[str]  # the parts of a user's message, between which the item's text goes
    examples: list[tuple[str, str]]  # texts with their classes


@dataclass(frozen=True)
class Checkpoint:
    name: str  # on the Hugging Face Hub, or an absolute folder
    revision: str


@dataclass(frozen=True)
class Voters:
    """The sources of a fit that answered in class names, each under the name that the user gave.

    A Hugging Face model is part of the stored model, as an encoder is. A function runs code and a
    language model costs money, so those vote only where the user names them again.
    """

    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    functions: list[str] = field(default_factory=list)
    questions: dict[str, Question] = field(default_factory=dict)
    descriptions: list[str] | None = None  # of the classes
    n_features: int | None = None  # the first columns of the features, which a function gets

    @property
    def on_request(self) -> list[str]:
        """The sources that must be named again."""
        return sorted([*self.functions, *self.questions])

    @property
    def names(self) -> list[str]:
        return sorted([*self.checkpoints, *self.on_request])
