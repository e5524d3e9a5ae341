"""Turn a model's scores into fair, repeatable decisions, and audit them.

Each function is the command of the same name. It takes a path or a pandas, Polars or Arrow table,
and the command's options as keywords (docs/python.md).
"""

from typing import TYPE_CHECKING

from fairpost.errors import FairpostError, Status
from fairpost.interface import (
    apply,
    calibrate,
    check,
    compare,
    constrain,
    derandomize,
    export,
    postshift,
    prepend,
    regress,
    report,
    show,
)
from fairpost.results import Explanation, Policy, Result
from fairpost.version import __version__

__all__ = [
    "Explanation",
    "FairpostError",
    "Policy",
    "Report",
    "Result",
    "Status",
    "__version__",
    "apply",
    "calibrate",
    "check",
    "compare",
    "constrain",
    "derandomize",
    "export",
    "postshift",
    "prepend",
    "regress",
    "report",
    "show",
]

if TYPE_CHECKING:
    from fairpost.reports.report import Report
else:

    def __getattr__(name):
        """Reports need NumPy, which `fairpost --help` must not import."""
        if name != "Report":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from fairpost.reports.report import Report

        return Report


def __dir__() -> list[str]:
    return __all__
