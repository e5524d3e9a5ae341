"""`regress`: explain and reduce the error gap of a regression model."""

from typing import Any

from fairpost.metrics.evidence import BEFORE, DECISION
from fairpost.reports.diagnosis import diagnosis
from fairpost.workflows.fitting import fail_fit, finish_fit
from fairpost.workflows.proxies import proxy_report
from fairpost.workflows.regress.findings import shift_tables, who_pays
from fairpost.workflows.regress.job import Job, RegressOptions
from fairpost.workflows.regress.linear import fit_linear
from fairpost.workflows.regress.network import fit_network
from fairpost.workflows.regress.unlabelled import blind_refusal
from fairpost.workflows.result import Result
from fairpost.workflows.run import start


def regress(data: Any, **keywords: Any) -> Result:
    """Fit a correction of a regression's score. The keywords are the command's options."""
    options = RegressOptions.of(keywords)
    with start("regress", data, options) as run:
        job = Job.plan(run, options)
        fit = fit_linear(job) if options.method == "linear" else fit_network(job)
        evidence = fit.outcome.evidence
        revealed, proxies = proxy_report(run.source, job.features, job.groups, job.roles.key)
        causes, split = diagnosis(evidence, job.groups, BEFORE if job.roles.scores else DECISION)
        sections = [*fit.sections, *split, *proxies]
        if refusal := fit.refusal or blind_refusal(job, evidence):
            findings = [f"No policy was written. {refusal}", *revealed, *causes]
            return fail_fit(run, evidence, groups=job.groups, findings=findings, sections=sections)
        # Neither a proxy nor a group that pays may be missed by one who reads only the first line.
        first = " ".join([*revealed, who_pays(evidence, job.groups)])
        return finish_fit(
            run,
            fit.policy,
            fit.outcome,
            groups=job.groups,
            expressions=job.shown,
            findings=[first, *fit.findings, *causes],
            sections=[*shift_tables(evidence, job.groups), *sections],
        )
