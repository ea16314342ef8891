"""The graph of areas as a sparse matrix. It needs no geometry, so the model can import it."""

import numpy as np
from scipy import sparse


def adjacency(links: np.ndarray, size: int) -> sparse.csr_array:
    """Return the symmetric 0/1 matrix of the links."""
    one_way = sparse.csr_array((np.ones(len(links)), (links[:, 0], links[:, 1])), shape=(size, size))
    return one_way + one_way.T
