"""Whether new rows' scores and features look like those that a policy was fitted on."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairpost.errors import quote
from fairpost.frozen import frozen
from fairpost.options.shared import MAX_EXCLUDED
from fairpost.policies.profile import Profile
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature

MANY_UNSEEN = 100  # rows
_SCORE_DRIFT = 0.1
_FEATURE_DRIFT = 0.5  # standard deviations
_FAR = 10  # standard deviations
_ENOUGH_ROWS = 20


@frozen
class ScoreDrift:
    # For each fitted quantile: the score, and the share of rows up to it in the fit and now.
    shares: Sequence[tuple[float, float, float]]
    worst: int  # the quantile whose share has changed most
    size: float  # that change
    is_clear: bool  # large, and beyond chance


@frozen
class FeatureChange:
    is_plain: bool  # the feature is plainly another thing now
    words: str  # for an error or a warning


def score_drift(
    profile: Profile | None, counts: Ints | None, rows_each: float
) -> ScoreDrift | None:
    if profile is None or not profile.scores or counts is None or not counts.any():
        return None
    now = profile.shares_in(counts)
    changes = np.abs(now - profile.shares)
    size, shares = (
        float(changes.max()),
        zip(profile.scores, profile.shares, now.tolist(), strict=True),
    )
    # The second term is the 99% point of Kolmogorov's distribution, for that many people.
    is_clear = size >= max(_SCORE_DRIFT, 1.63 / (counts.sum() / rows_each) ** 0.5)
    return ScoreDrift(list(shares), int(changes.argmax()), size, is_clear)


def feature_sums(features: Sequence[Feature], batch: Batch) -> Floats:
    """[features, 6]: rows; those empty or unknown; those far out; sums of x, |x| and the input."""
    sums = np.zeros((len(features), 6))
    for row, feature in zip(sums, features, strict=True):
        if feature.values is None:
            x = feature.numbers(batch)
            x = x if feature.empty == "refused" else x[~np.isnan(x)]
            far = np.abs(x - feature.mean) > _FAR * feature.scale
            row[1:] = (
                len(batch) - len(x),
                far.sum(),
                x.sum(),
                np.abs(x).sum(),
                feature.encode(x)[0].sum(),
            )
        elif not feature.flags:
            row[1] = (batch.categories(feature.column).lookup(feature.values) < 0).sum()
        row[0] = len(batch)
    return sums


def feature_changes(features: Sequence[Feature], sums: Floats) -> Iterator[FeatureChange]:
    """The features that have moved, by the rows' `feature_sums`."""
    for feature, (rows, odd, far, total, size, standard) in zip(features, sums, strict=True):
        name, share = quote(feature.column), odd / max(rows, 1)
        # The share of empty numbers in a new file varies by chance.
        chance = 0 if feature.values is not None else 4 * (feature.rare / max(rows, 1)) ** 0.5
        if share > feature.rare + 0.01 + chance:
            most = MAX_EXCLUDED if odd >= MANY_UNSEEN else 0.5
            what = f"a value of the feature {name} that the fit never or hardly saw"
            if feature.values is None:
                what = f"no value of the feature {name}, against {feature.rare:.1%} in the fit"
            yield FeatureChange(
                rows >= _ENOUGH_ROWS and share > feature.rare + most,
                f"{odd:,.0f} of {rows:,.0f} rows have {what}",
            )
        if feature.values is None and (filled := rows - odd):
            # A feature that is mostly 0 can be small in a whole file by chance.
            shrunk = (
                feature.scale < 2 * abs(feature.mean) and 0 < size / filled < abs(feature.mean) / 30
            )
            plainly = bool(far / filled > 0.5 or (filled >= _ENOUGH_ROWS and shrunk))
            if plainly or abs(standard) / filled > max(_FEATURE_DRIFT, 4 / filled**0.5):
                yield FeatureChange(
                    plainly,
                    f"the feature {name} averages {total / filled:.4g}, against {feature.mean:.4g} "
                    "in the fitted rows",
                )
