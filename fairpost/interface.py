"""Every command as a function. The command line is made from these, too.

Each imports its work when it is called, so that importing this module costs next to nothing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairpost.commands.apply.options import ApplyOptions
from fairpost.commands.check.options import CheckOptions
from fairpost.commands.compare.options import CompareOptions
from fairpost.commands.export.options import ExportOptions
from fairpost.commands.report.options import ReportOptions
from fairpost.commands.show.options import ShowOptions
from fairpost.methods.calibrate.options import CalibrateOptions
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.derandomize.options import DerandomizeOptions
from fairpost.methods.postshift.options import PostshiftOptions
from fairpost.methods.prepend.options import PrependOptions
from fairpost.methods.regress.options import RegressOptions
from fairpost.options.keywords import taking
from fairpost.options.kinds import Data, FileName
from fairpost.results import Policy, Result

if TYPE_CHECKING:
    from fairpost.reports.report import Report


@taking(ReportOptions)
def report(data: Data, options: ReportOptions) -> Report:
    """Audit the decisions in a path or a table: rates, gaps and ratios, with intervals."""
    from fairpost.commands.report import run

    return run.report(data, options)


@taking(CheckOptions)
def check(data: Data, options: CheckOptions) -> Report:
    """Judge requirements on a path or a table. The report's `status` is the verdict."""
    from fairpost.commands.check import run

    return run.check(data, options)


@taking(CompareOptions)
def compare(data: Data, options: CompareOptions) -> Report:
    """Set `candidate` models against the incumbent, at the same share of favorable decisions."""
    from fairpost.commands.compare import run

    return run.compare(data, options)


@taking(ConstrainOptions)
def constrain(data: Data, options: ConstrainOptions) -> Result:
    """Fit the best decisions that meet `require`."""
    from fairpost.methods.constrain.fit import fit
    from fairpost.methods.constrain.report import describe
    from fairpost.pipeline.driver import run_fit

    return Result(run_fit(data, options, fit, describe))


@taking(PostshiftOptions)
def postshift(data: Data, options: PostshiftOptions) -> Result:
    """Reweigh class probabilities for a metric that is measured on the rows of `oracle`."""
    from fairpost.methods.postshift.fit import fit
    from fairpost.methods.postshift.report import describe
    from fairpost.pipeline.driver import run_fit

    return Result(run_fit(data, options, fit, describe))


@taking(PrependOptions)
def prepend(data: Data, options: PrependOptions) -> Result:
    """Fit a list of rules that is as good as the best candidate model on every group."""
    from fairpost.methods.prepend.fit import fit
    from fairpost.methods.prepend.report import describe
    from fairpost.pipeline.driver import run_fit

    return Result(run_fit(data, options, fit, describe))


@taking(CalibrateOptions)
def calibrate(data: Data, options: CalibrateOptions) -> Result:
    """Fit probabilities that are right on every group that `using` and `feature` describe."""
    from fairpost.methods.calibrate.fit import fit
    from fairpost.methods.calibrate.report import describe
    from fairpost.pipeline.driver import run_fit

    return Result(run_fit(data, options, fit, describe))


@taking(RegressOptions)
def regress(data: Data, options: RegressOptions) -> Result:
    """Explain why a regression's error differs between groups, and fit a correction."""
    from fairpost.methods.regress.fit import fit
    from fairpost.methods.regress.report import describe
    from fairpost.pipeline.driver import run_fit

    return Result(run_fit(data, options, fit, describe))


@taking(DerandomizeOptions)
def derandomize(data: Data, options: DerandomizeOptions) -> Result:
    """Turn a stochastic classifier's probabilities into fixed decisions."""
    from fairpost.methods.derandomize.fit import fit
    from fairpost.methods.derandomize.report import describe
    from fairpost.pipeline.driver import run_fit

    return Result(run_fit(data, options, fit, describe, streams=True))


@taking(ApplyOptions)
def apply(policy: Policy | FileName, data: Data, options: ApplyOptions) -> Result:
    """Decide the rows of a path or a table with a policy, or with the one saved at a path."""
    from fairpost.commands.apply import run

    path = None if isinstance(policy, Policy) else policy
    return Result(run.apply(_loaded(policy).definition, data, options, path))


@taking(ShowOptions)
def show(policy: Policy | FileName, options: ShowOptions) -> Report:
    """Put a policy, or the one saved at a path, into plain words."""
    from fairpost.commands.show import run

    return run.show(_loaded(policy).definition)


@taking(ExportOptions)
def export(policy: Policy | FileName, options: ExportOptions) -> str:
    """A policy, or the one saved at a path, as one SELECT."""
    from fairpost.commands.export import run

    return run.export(_loaded(policy).definition, options)


def _loaded(policy: Policy | FileName) -> Policy:
    return policy if isinstance(policy, Policy) else Policy.load(policy)
