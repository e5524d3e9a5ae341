"""`postshift` beside what a practitioner would do with the oracle's labels.

    python -m benchmarks.quality.postshift_rival [SEED]

The rival is written with scikit-learn alone: a multinomial logistic regression of the oracle's
labels on the log probabilities and the group, and then a weight for each class. The weights are
found in two ways, and each task counts the way with the better mean. Every draw is a new oracle.
The run fails unless our mean is at least the rival's, and no draw is 0.05 below it.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from fairpost import apply, postshift

DRAWS, NEW_ROWS, TASKS_RUN = 100, 30_000, None
TINY = {"DRAWS": 1, "NEW_ROWS": 3000, "TASKS_RUN": 2}
WORST = 0.05


def accuracy(confusion):
    return confusion.trace() / confusion.sum()


def gmean(confusion):
    return np.prod(confusion.diagonal() / confusion.sum(axis=1)) ** (1 / len(confusion))


def macro_f1(confusion):
    return np.mean(2 * confusion.diagonal() / (confusion.sum(axis=0) + confusion.sum(axis=1)))


def swapped(chances):
    """What a model learns when two pairs of classes are mislabelled half of the time or more."""
    noise = np.eye(chances.shape[1])
    noise[:2, :2], noise[2, 2:4] = [[0.4, 0.6], [0.6, 0.4]], 0.5
    return chances @ noise


def overconfident(chances):
    return softmax(2 * np.log(chances) + np.cos(np.arange(chances.shape[1])), axis=1)


@dataclass(frozen=True)
class Task:
    """Classes are normal clouds. The model has their true probabilities under `trained` shares."""

    name: str
    metric: Callable
    rows: int
    shares: tuple  # of the classes, in each group
    apart: float
    trained: tuple | None = None  # the first group's shares, if not given
    distort: Callable = np.asarray

    def draw(self, seed, count):
        """Scores [rows, classes], groups and labels. Every class has at least three rows."""
        random, shares = np.random.default_rng(seed), np.array(self.shares, float)
        classes, group = shares.shape[1], random.integers(len(shares), size=count)
        ends = (shares / shares.sum(axis=1, keepdims=True)).cumsum(axis=1)
        label = (random.random((count, 1)) > ends[group, :-1]).sum(axis=1)
        if np.bincount(label, minlength=classes).min() < 3:
            return self.draw([*np.ravel(seed), 1], count)
        points = random.normal(size=(count, classes)) + self.apart * np.eye(classes)[label]
        chances = softmax(self.apart * points + np.log(self.trained or shares[0]), axis=1)
        return self.distort(chances), group, label

    def value(self, label, decision):
        classes = len(self.shares[0])
        counts = np.bincount(label * classes + decision, minlength=classes**2)
        return self.metric(counts.reshape(classes, classes))


RARE = ((40, 30, 19, 10, 1),)
TASKS = [
    Task("5 classes, one at 1%", gmean, 1300, RARE, 2.7),
    Task("2 classes, 4% positive, shifted", gmean, 500, ((96, 4),), 1.3, (1, 3)),
    Task("the 5 classes, mislabelled", gmean, 1300, RARE, 2.7, distort=swapped),
    Task("6 classes, mislabelled", accuracy, 500, ((1,) * 6,), 2.5, distort=swapped),
    Task("4 classes, overconfident", macro_f1, 600, ((60, 25, 12, 3),), 1.8, None, overconfident),
    Task("3 classes, shifted by group", accuracy, 300, ((7, 2, 1), (1, 2, 7)), 1.2, (1, 1, 1)),
]


def rival(task, oracle, new):
    """The values on new rows of weights from a formula, and of weights searched on the oracle."""

    def inputs(scores, group, _):
        return np.column_stack([np.log(scores), group])

    label = oracle[2]
    model = LogisticRegression(max_iter=1000).fit(inputs(*oracle), label)
    fitted, later = (model.predict_proba(inputs(*rows)) for rows in (oracle, new))
    power = {accuracy: 0, macro_f1: 0.5, gmean: 1}[task.metric]
    searched = formula = np.bincount(label) ** -float(power)
    for _ in range(2):
        for one in np.eye(len(formula)):
            tried = [searched * 2 ** (step / 2 * one) for step in sorted(range(-6, 7), key=abs)]
            searched = max(tried, key=lambda w: task.value(label, (fitted * w).argmax(axis=1)))
    return [task.value(new[2], (later * w).argmax(axis=1)) for w in (formula, searched)]


def table(scores, group, label):
    columns = {f"p_{number}": own for number, own in enumerate(scores.T)}
    return pa.table(columns | {"group": group, "label": label})


def ours(task, train, oracle, new):
    using = ["group"] if task.shares[1:] else []
    goal = task.metric.__name__
    fit = postshift(table(*train), oracle=table(*oracle), score="p_*", maximize=goal, using=using)
    return task.value(new[2], np.array(apply(fit.policy, table(*new)).rows["decision"], int))


def measure(task, seed):
    """The model's own value, ours [draws] and the rival's [draws]."""
    train, new = task.draw([0, 0], 2000), task.draw([0, 1], NEW_ROWS)
    oracles = [task.draw([seed, draw], task.rows) for draw in range(DRAWS)]
    rivals = np.array([rival(task, oracle, new) for oracle in oracles])
    found = np.array([ours(task, train, oracle, new) for oracle in oracles])
    return task.value(new[2], new[0].argmax(axis=1)), found, max(rivals.T, key=np.mean)


def main(seed=1):
    print(
        "| task | metric | oracle rows | the model | rival | its worst | postshift | its worst "
        "| furthest behind |\n" + "|---" * 9 + "|"
    )
    missed = []
    for task in TASKS[:TASKS_RUN]:
        own, found, other = measure(task, seed)
        behind = (other - found).max()
        figures = [own, other.mean(), other.min(), found.mean(), found.min(), behind]
        shown = " | ".join(f"{x:.4f}" for x in figures)
        print(f"| {task.name} | `{task.metric.__name__}` | {task.rows:,} | {shown} |", flush=True)
        if behind >= WORST or (DRAWS > 1 and found.mean() < other.mean()):
            missed.append(task.name)
    if missed:
        raise SystemExit(f"Behind the rival on: {'; '.join(missed)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
