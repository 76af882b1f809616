"""What to tell a user whose fit has fewer correct digits than promised."""

import math
from collections.abc import Iterator


def precision_notes(digits: float, sigma_bound: float, subject: str = "this fit") -> Iterator[str]:
    """`digits` and `sigma_bound` are as in `Solution`."""
    if digits < math.inf:
        yield (
            f"Rounding leaves {subject} about {digits:.0f} correct digits, which is fewer than usual. "
            "That error is too small to change any conclusion."
        )
    if sigma_bound > 0:
        yield (
            f"The residuals of {subject} are too small beside the terms to be measured well: sigma is "
            f"at most {sigma_bound:.1e}."
        )
