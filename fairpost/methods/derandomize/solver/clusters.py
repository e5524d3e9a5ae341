"""Cluster centres by k-means, none of them made from under ten rows."""

import warnings

import numpy as np

from fairpost.errors import FairpostError
from fairpost.policies.kinds.derandomized import nearest_centres
from fairpost.tables.arrays import Floats
from fairpost.tables.features import MIN_ROWS


def cluster_centres(points: Floats, clusters: int) -> Floats:
    """[at most `clusters`, width] for standardized points [rows, width]."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    if len(points) < MIN_ROWS * clusters or not points.shape[1]:
        raise FairpostError(
            f"--clusters {clusters} needs features that vary and {MIN_ROWS} rows a cluster, and "
            f"there are {len(points):,} rows. Ask for fewer."
        )
    # One thread, because scikit-learn's sums depend on how many there are.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        centres = (
            KMeans(clusters, n_init=1, max_iter=50, random_state=0).fit(points).cluster_centers_
        )
    sizes = np.bincount(nearest_centres(points, centres), minlength=clusters)
    return centres[sizes >= MIN_ROWS].round(6) + 0.0
