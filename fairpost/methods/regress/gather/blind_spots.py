"""An error has no bound, so no requirement on it can be promised for rows in a blind spot."""

from functools import partial

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.blind_spots import BLIND, find_blind_spots
from fairpost.methods.regress.gather.task import RegressTask
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.exclusions import reaches
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.tables.batch import Batch
from fairpost.tables.grid import Distinct
from fairpost.tables.scan import scan
from fairpost.tables.scores import Scores

_SCORE_BINS = 4_096


@frozen
class BlindRequirement:
    text: str
    rows: int  # those in a blind spot that it covers


def blind_requirement(task: RegressTask, decided: LabelledTally) -> BlindRequirement | None:
    """The first requirement that covers such rows, if any does."""
    if not task.requirements or decided.labelled.all():
        return None
    source = task.run.source
    grid = scan(source, partial(_distinct, task.plan.roles.scores)).grid()
    spots = find_blind_spots(source, task.plan, grid, task.using, task.features)
    if spots is None:
        return None
    plan = spots.marked(task.plan)
    tallied = plan.finish(scan(source, plan.count))
    blind = tallied.tally.rows * tallied.tally.codes(BLIND) * (tallied.tally.mass > 0)
    for requirement in task.requirements:
        for metric, reach in reaches(requirement.difference.node, tallied):
            rows = int(reach.scope.total(blind).sum())
            if rows and CATALOGUE[metric.name].needs_label:
                return BlindRequirement(requirement.text, rows)
    return None


def _distinct(scores: Scores | None, batch: Batch) -> Distinct:
    return Distinct.of(scores.ranking(batch) if scores else np.zeros(0), _SCORE_BINS)
