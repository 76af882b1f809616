"""Kaiki as a scikit-learn estimator."""

try:
    from kaiki.sklearn.regressor import Regressor
except ImportError as error:
    raise ImportError(
        f'kaiki.sklearn needs the extra "sklearn" ({error}). In a clone of Kaiki, run: '
        'pip install ".[sklearn]"'
    ) from None

__all__ = ["Regressor"]
