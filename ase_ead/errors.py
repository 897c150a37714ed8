"""The errors that users see. Each message is one line: the cause, where it is, and the remedy."""


class EADError(ValueError):
    """Input that cannot be used, or a job that cannot go on."""


class StructureError(EADError):
    """Atoms that the method does not cover. `frame` is the first bad frame of the batch that was given."""

    def __init__(self, message: str, frame: int = 0) -> None:
        super().__init__(message)
        self.frame = frame


class UnfamiliarChemistry(UserWarning):
    """Molecules so far from a model's training set that it should be fine-tuned for them."""
