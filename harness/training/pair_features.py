"""Features of the relation between two texts, for models that read feature vectors."""

from typing import Any

import numpy as np
from scipy import sparse


def compare_pairs(features: Any) -> Any:
    """Return what each pair's texts share, what each has alone, and their dot product.

    Args:
        features: A dense or sparse matrix with a row for each text of `flatten_pairs`.
    """
    is_sparse = sparse.issparse(features)
    features = features.tocsr() if is_sparse else np.asarray(features)
    first, second = features[0::2], features[1::2]
    if not is_sparse:
        shared, similarity = np.minimum(first, second), (first * second).sum(axis=1)
        return np.column_stack([shared, first - shared, second - shared, similarity])
    shared = first.minimum(second)
    similarity = sparse.csr_matrix(first.multiply(second).sum(axis=1).reshape(-1, 1))
    return sparse.hstack([shared, first - shared, second - shared, similarity], format="csr")
