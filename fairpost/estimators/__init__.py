"""`constrain` as a scikit-learn classifier, and expressions as scorers (docs/scikit-learn.md)."""

from fairpost.estimators.classifier import ConstrainedClassifier
from fairpost.estimators.scoring import scorer

__all__ = ["ConstrainedClassifier", "scorer"]
