"""Fit a correction of a regression's score, by the linear method or with a network."""

from dataclasses import replace

from fairpost.methods.regress.fit.linear import fit_linear
from fairpost.methods.regress.fit.network import fit_network
from fairpost.methods.regress.fit.result import RegressFit
from fairpost.methods.regress.gather.blind_spots import blind_requirement
from fairpost.methods.regress.gather.task import read_task
from fairpost.methods.regress.options import RegressOptions
from fairpost.pipeline.proxies import find_proxies
from fairpost.pipeline.run import Run


def fit(run: Run[RegressOptions]) -> RegressFit:
    task = read_task(run)
    found = fit_linear(task) if run.options.method == "linear" else fit_network(task)
    if found.policy and (blind := blind_requirement(task, found.tallied)):
        found = replace(found, policy=None, blind=blind)
    proxies = find_proxies(run.source, task.features, task.groups, task.plan.roles.key)
    return replace(found, proxies=proxies)
