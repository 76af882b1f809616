"""Opening a saved file for a command that groups cannot serve."""

from kaiki.api.functions import load
from kaiki.api.model import Model
from kaiki.errors import UsageError, printable


def load_model(path: str) -> Model:
    model = load(path)
    if not isinstance(model, Model):
        raise UsageError(
            f"{printable(path)} holds one model for each group, and this needs a single model. In "
            "Python, kaiki.load(path)[key] gives a group's."
        )
    return model
