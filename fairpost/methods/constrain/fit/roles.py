"""What `constrain` decides among, and by which scores."""

import numpy as np

from fairpost.errors import FairpostError, listing, quote
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.pipeline.inputs import find_roles, require_right_way
from fairpost.pipeline.run import Run
from fairpost.tables.roles import ClassifierRoles, require_score


def decision_roles(run: Run[ConstrainOptions]) -> ClassifierRoles:
    source, options = run.source, run.options
    found = find_roles(source, options, actions=options.action_names())
    if found.classes is None:
        raise FairpostError(
            "constrain decides among classes, and these rows hold amounts. Use `fairpost regress`."
        )
    roles = require_score(source, found).with_classes(found.classes)
    if not (options.maximize or options.minimize):
        _require_accuracy(source.name, roles)
    if roles.scores.width > 2:
        options.refuse_unused("threshold", "many classes have none. Leave it out")
    require_right_way(source, roles)
    _check_actions(roles)
    return roles


def has_many_decisions(roles: ClassifierRoles) -> bool:
    """Whether a policy needs more than one threshold between two classes."""
    return len(roles.classes) > 2 or bool(roles.classes.actions)


def refuse_correction(roles: ClassifierRoles) -> None:
    if has_many_decisions(roles):
        raise FairpostError(
            "a correction, for --feature or for flags in --using, chooses between two classes "
            "and takes no --actions. Name categorical columns with --using, and cut numbers "
            "with --bins."
        )


def _require_accuracy(name: str, roles: ClassifierRoles) -> None:
    if not roles.classes.predicts:
        raise FairpostError(
            "no action has a class's name, so none is accurate. Say what to --minimize or "
            f"--maximize, such as 'selection_rate({quote(roles.classes.actions[0])})'."
        )
    if roles.label is None:
        raise FairpostError(
            f'{name} has no column "label", which the objective accuracy needs. Name it '
            "with --label, or give another objective, such as --maximize selection_rate."
        )


def _check_actions(roles: ClassifierRoles) -> None:
    classes, scores = roles.classes, roles.scores
    codes, last = classes.decision_codes, len(classes.decisions) - 1
    if scores.width > 1 and (codes < 0).any():
        raise FairpostError(
            f"with a score for each class, --actions must name {listing(classes.names)} as well as "
            "any others. For bands, give one --score."
        )
    if scores.width > 1 or not classes.actions:
        return
    order = np.array([1, 0] if scores.lower_is_positive else [0, 1])
    low, high = codes[order]
    if low == last or high == 0 or 0 <= high < low:
        raise FairpostError(
            f"--actions runs from the lowest scores to the highest, and high scores mean "
            f"{quote(classes.names[order[1]])}. Write {','.join(classes.actions[::-1])}."
        )
