"""The public names."""

from kaiki.analysis.calibration.inversion import Inversion
from kaiki.data import File
from kaiki.descent.record import ConvergenceError, Descent, DescentError, DivergenceError
from kaiki.descent.settings import SGD, GradientDescent
from kaiki.errors import (
    ClusterError,
    DataError,
    FormulaError,
    GroupError,
    KaikiError,
    KaikiWarning,
    LimitError,
    ModelFileError,
    OutputError,
    PrecisionError,
    UsageError,
)
from kaiki.fitting import fit
from kaiki.grouping import Groups, fit_groups
from kaiki.minimization.minimizing import minimize
from kaiki.model.comparison import compare
from kaiki.result import Model
from kaiki.saved import load, merge

__all__ = [
    "SGD",
    "ClusterError",
    "ConvergenceError",
    "DataError",
    "Descent",
    "DescentError",
    "DivergenceError",
    "File",
    "FormulaError",
    "GradientDescent",
    "GroupError",
    "Groups",
    "Inversion",
    "KaikiError",
    "KaikiWarning",
    "LimitError",
    "Model",
    "ModelFileError",
    "OutputError",
    "PrecisionError",
    "UsageError",
    "compare",
    "fit",
    "fit_groups",
    "load",
    "merge",
    "minimize",
]
