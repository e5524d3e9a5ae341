"""Which way a figure is better, where its form says so."""

from dataclasses import replace

from fairpost.frozen import frozen
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.conditions import OfDecision
from fairpost.metrics.language import ByGroup, Metric, Node, Number, Operation, Subset
from fairpost.tables.classes import Classes


@frozen
class Aim:
    sign: int = 0  # 1 where higher is better, -1 where lower is
    target: int = 0  # otherwise the best value: 0 for a difference, 1 for a ratio
    of_groups: bool = False  # the figure is a disparity

    def merit(self, value: float) -> float:
        if self.sign:
            return self.sign * value
        return (value if value <= 1 else 1 / value) if self.target else -abs(value)

    def sign_at(self, value: float) -> int:
        """1 where a slightly higher value would be better, -1 where it would be worse."""
        return self.sign or (value < self.target) - (value > self.target)

    @property
    def words(self) -> str:
        return {1: "higher", -1: "lower", 0: f"nearer {self.target}"}[self.sign]


def aim_of(node: Node, classes: Classes) -> Aim | None:
    """For a task with two classes. None where it is not known, as of an amount."""
    match node:
        case Metric(name):
            return Aim(sign) if (sign := CATALOGUE[name].better) else None
        case Subset(Metric("base_rate", of_class), OfDecision() as test):
            # Among the rows decided as one class, labels of that class are right.
            decided = {classes.find(value) for value in getattr(test.test, "values", ())}
            counted = classes.find(of_class or classes.positive or "")
            return Aim(1 if counted in decided else -1) if len(decided) == 1 else None
        case Subset(inner):
            return aim_of(inner, classes)
        case ByGroup("gap" | "ratio" as operator):
            return Aim(1 if operator == "ratio" else -1, of_groups=True)
        case ByGroup(_, inner):
            return aim_of(inner, classes)
        case Operation("-" | "/" as operator, (Subset(left), Subset(right))) if left == right:
            return Aim(target=int(operator == "/"), of_groups=True)
        case Operation(operator, operands):
            return _combined(operator, operands, classes)
    return None


def _combined(operator: str, operands: tuple[Node, ...], classes: Classes) -> Aim | None:
    varying = [(i, aim_of(x, classes)) for i, x in enumerate(operands) if not isinstance(x, Number)]
    aims = [aim for _, aim in varying if aim]
    if not aims or len(aims) < len(varying):
        return None
    if operator == "abs":
        return replace(aims[0], sign=-1) if not (aims[0].sign or aims[0].target) else None
    numbers = [x.value for x in operands if isinstance(x, Number)]
    if operator in ("*", "/", "**") and not (numbers and numbers[0] > 0):
        return None
    flips = (-1 if place and operator in ("-", "/") else 1 for place, _ in varying)
    signs = {aim.sign * flip for aim, flip in zip(aims, flips, strict=True)}
    if signs not in ({1}, {-1}):
        return None
    return Aim(signs.pop(), of_groups=all(aim.of_groups for aim in aims))
