"""An error has no bound, so no requirement on it can be promised for rows in a blind spot."""

from functools import partial

import numpy as np

from fairpost.methods.blind_spots import BLIND, find_blind_spots
from fairpost.methods.regress.job import Job
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.exclusions import reaches
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.reports.cells import plural
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Scores
from fairpost.tables.grid import Distinct
from fairpost.tables.scan import scan

_SCORE_BINS = 4_096


def blind_refusal(job: Job, decided: LabelledTally) -> str | None:
    """Why no policy may be written, if a requirement covers such rows."""
    if not job.requirements or decided.labelled.all():
        return None
    source = job.run.source
    grid = scan(source, partial(_distinct, job.roles.scores)).grid()
    spots = find_blind_spots(source, job.plan, grid, job.using, job.features)
    if spots is None:
        return None
    plan = spots.marked(job.plan)
    tallied = plan.finish(scan(source, plan.count))
    blind = tallied.tally.rows * tallied.tally.codes(BLIND) * (tallied.tally.mass > 0)
    for requirement in job.requirements:
        for metric, reach in reaches(requirement.difference.node, tallied):
            rows = int(reach.scope.total(blind).sum())
            if rows and CATALOGUE[metric.name].needs_label:
                return (
                    f"{requirement.text} covers {plural(rows, 'unlabelled row')} in a cell or a "
                    "run of values with no labels, and those labels could break it. Label a "
                    "sample of them, fit without them, or limit the requirement to a subset."
                )
    return None


def _distinct(scores: Scores | None, batch: Batch) -> Distinct:
    return Distinct.of(scores.ranking(batch) if scores else np.zeros(0), _SCORE_BINS)
