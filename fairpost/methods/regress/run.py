"""`regress`: explain and reduce the error gap of a regression model."""

from typing import Any

from fairpost.methods.regress.findings import shift_tables, who_pays
from fairpost.methods.regress.job import Job
from fairpost.methods.regress.linear import fit_linear
from fairpost.methods.regress.network import fit_network
from fairpost.methods.regress.options import RegressOptions
from fairpost.methods.regress.unlabelled import blind_refusal
from fairpost.metrics.labelled_tally import BEFORE, DECISION
from fairpost.pipeline.fitting import fail_fit, finish_fit
from fairpost.pipeline.proxies import proxy_report
from fairpost.pipeline.run import Finished, start
from fairpost.reports.diagnosis import diagnosis


def regress(data: Any, options: RegressOptions) -> Finished:
    """Fit a correction of a regression's score. The keywords are the command's options."""
    with start(data, options) as run:
        job = Job.of(run, options)
        fit = fit_linear(job) if options.method == "linear" else fit_network(job)
        tallied = fit.outcome.tallied
        revealed, proxies = proxy_report(run.source, job.features, job.groups, job.roles.key)
        causes, split = diagnosis(tallied, job.groups, BEFORE if job.roles.scores else DECISION)
        sections = [*fit.sections, *split, *proxies]
        if refusal := fit.refusal or blind_refusal(job, tallied):
            findings = [f"No policy was written. {refusal}", *revealed, *causes]
            return fail_fit(run, tallied, groups=job.groups, findings=findings, sections=sections)
        # Neither a proxy nor a group that pays may be missed by one who reads only the first line.
        first = " ".join([*revealed, who_pays(tallied, job.groups)])
        return finish_fit(
            run,
            fit.policy,
            fit.outcome,
            groups=job.groups,
            expressions=job.shown,
            findings=[first, *fit.findings, *causes],
            sections=[*shift_tables(tallied, job.groups), *sections],
        )
