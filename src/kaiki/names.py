"""The public names."""

from kaiki.analysis.calibration.inversion import Inversion
from kaiki.api.descent import Descent
from kaiki.api.descent_errors import ConvergenceError, DescentError, DivergenceError
from kaiki.api.functions import compare, load, merge, side_by_side
from kaiki.api.groups import Groups
from kaiki.api.learner import Learner
from kaiki.api.minimize import minimize
from kaiki.api.model import Model
from kaiki.data import File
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
from kaiki.fitting import fit, fit_groups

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
    "Learner",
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
    "side_by_side",
]
