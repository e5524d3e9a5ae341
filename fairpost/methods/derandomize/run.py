"""Runs `derandomize` through the driver."""

from typing import Any

from fairpost.methods.derandomize.fit import fit
from fairpost.methods.derandomize.options import DerandomizeOptions
from fairpost.methods.derandomize.report import describe
from fairpost.pipeline.delivery import Finished
from fairpost.pipeline.driver import run_fit


def derandomize(data: Any, options: DerandomizeOptions) -> Finished:
    return run_fit(data, options, fit, describe, streams=True)
