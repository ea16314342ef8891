"""The exact Gaussian posterior of some `Walks`, given their speeds, in NumPy."""

from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from urban_bayes.model.time.walks import OWN_SPEEDS, Filter, Walks


class Sum(NamedTuple):
    """The posterior of a weighted sum over the epochs, for each (field, area).

    Its error is an independent part, plus the patterns' weights' errors through the `loadings` (curve, field, area).
    """

    mean: np.ndarray
    own_variance: np.ndarray
    shared_variance: np.ndarray
    loadings: np.ndarray


class Smoother:
    """First the patterns' weights, with each area's walk integrated out, and then the walks given those.

    Attributes
    ----------
    gram, pull : (field, weight, weight) and (field, weight)
        The evidence on the weights, of one pattern after another.
    weights, covariance
        Their posterior.
    """

    def __init__(self, walks: Walks, speeds: np.ndarray) -> None:
        self.walks, self.speeds, self.filter = walks, speeds, Filter(walks, speeds.astype(walks.target.dtype))
        weight, patterns = self.filter.weight, walks.patterns
        self.curves = np.hstack([each.curves for each in patterns])
        # Each pattern's place among the curves, and among the weights.
        self.curves_of = _places([each.curves.shape[1] for each in patterns])
        self.weights_of = _places([each.curves.shape[1] * len(each.maps) for each in patterns])
        self.white_curves = self.filter.whiten(self.curves[..., None, None] * weight[:, None])
        self.white_target = self.filter.whiten(weight * walks.target)

        products = np.tensordot(self.curves[..., None] * self.curves[:, None], weight, (0, 0))
        products -= np.einsum("tjfa,tlfa->jlfa", self.white_curves, self.white_curves)
        pull = np.tensordot(self.curves, weight * walks.target, (0, 0))
        pull -= np.einsum("tjfa,tfa->jfa", self.white_curves, self.white_target)
        self.pull = np.hstack(
            [
                (pull[at] @ each.maps.T).swapaxes(0, 1).reshape(len(speeds), -1)
                for at, each in zip(self.curves_of, patterns, strict=True)
            ]
        ).astype(float)
        self.gram = np.zeros((*self.pull.shape, self.pull.shape[1]))
        for one, other in product(range(len(patterns)), repeat=2):
            part, pairs = products[self.curves_of[one], self.curves_of[other]], self._pairs(one, other)
            block = (part.reshape(-1, pairs.shape[-1]) @ pairs.reshape(-1, pairs.shape[-1]).T).reshape(
                *part.shape[:3], *pairs.shape[:2]
            )
            place = self.gram[:, self.weights_of[one], self.weights_of[other]]
            place[:] = block.transpose(2, 0, 3, 1, 4).reshape(place.shape)

        sd = np.repeat(speeds[:, len(OWN_SPEEDS) :], [at.stop - at.start for at in self.weights_of], axis=1)
        scale = sd[..., None] * sd[:, None]
        # Rounding can leave the gram a little indefinite, and the jitter mends that.
        self.covariance = scale * np.linalg.inv(scale * self.gram * (1 + 1e-4 * (eye := np.eye(sd.shape[1]))) + eye)
        self.weights = (self.covariance @ self.pull[..., None])[..., 0]

    def _pairs(self, one: int, other: int) -> np.ndarray:
        return self.walks.patterns[one].maps[:, None] * self.walks.patterns[other].maps

    def _maps(self, weights: np.ndarray) -> np.ndarray:
        """Turn rows of weights into the map that goes with each curve, (curve, row, area)."""
        maps = [
            weights[:, at].astype(each.maps.dtype).reshape(-1, len(each.maps)) @ each.maps
            for at, each in zip(self.weights_of, self.walks.patterns, strict=True)
        ]
        return np.concatenate([each.reshape(len(weights), -1, each.shape[-1]) for each in maps], axis=1).swapaxes(0, 1)

    @cached_property
    def mean_maps(self) -> np.ndarray:
        """The posterior mean of each curve's map, (curve, field, area)."""
        return self._maps(self.weights)

    @cached_property
    def map_covariance(self) -> np.ndarray:
        """The covariance of those maps within each area, (curve, curve, field, area)."""
        found = np.zeros((self.curves.shape[1], *self.mean_maps.shape), self.mean_maps.dtype)
        for one, other in product(range(len(self.walks.patterns)), repeat=2):
            place, pairs = found[self.curves_of[one], self.curves_of[other]], self._pairs(one, other)
            block = self.covariance[:, self.weights_of[one], self.weights_of[other]].astype(found.dtype)
            block = block.reshape(len(block), len(place), len(pairs), -1, pairs.shape[1]).transpose(1, 3, 0, 2, 4)
            place[:] = (block.reshape(-1, pairs[..., 0].size) @ pairs.reshape(-1, pairs.shape[-1])).reshape(place.shape)
        return found

    def total(self, epochs: np.ndarray) -> Sum:
        """Return a sum with these weights on the epochs, which broadcast to (epoch, field, area)."""
        epochs = epochs.astype(self.curves.dtype)
        white = self.filter.whiten(epochs)
        loadings = np.tensordot(self.curves, epochs, (0, 0)) - np.einsum("tfa,tjfa->jfa", white, self.white_curves)
        mean = np.sum(white * self.white_target, axis=0) + np.sum(loadings * self.mean_maps, axis=0)
        shared = np.einsum("jfa,jlfa,lfa->fa", loadings, self.map_covariance, loadings)
        return Sum(mean, np.sum(white**2, axis=0), np.maximum(shared, 0), loadings)

    @cached_property
    def _loadings(self) -> np.ndarray:
        return self.curves[..., None, None] - self.filter.smooth(self.white_curves)

    def paths(self) -> np.ndarray:
        """Return the posterior mean of each (epoch, field, area), without the passing swings."""
        return self.filter.smooth(self.white_target) + np.sum(self._loadings * self.mean_maps, axis=1)

    def path_variances(self) -> np.ndarray:
        """Return the variances that go with `paths`."""
        shared = np.einsum("tjfa,jlfa,tlfa->tfa", self._loadings, self.map_covariance, self._loadings)
        return self.filter.smooth(np.ones_like(self.white_target), 2) + shared

    def weight_errors(self, fields: np.ndarray | slice, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draw some fields' weights around their means, as (field, draw, weight)."""
        covariance = self.covariance[fields]
        root = np.linalg.cholesky(covariance + 1e-12 * np.eye(covariance.shape[1]))
        return rng.standard_normal((len(root), size, root.shape[1])) @ root.swapaxes(1, 2)

    def shared_errors(self, total: Sum, field: int, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the part of a sum's error that one field's areas share, as (draw, area)."""
        maps = [
            (total.loadings[at, field, None] * each.maps).reshape(-1, each.maps.shape[1])
            for at, each in zip(self.curves_of, self.walks.patterns, strict=True)
        ]
        return self.weight_errors(np.array([field]), size, rng)[0].astype(self.curves.dtype) @ np.vstack(maps)

    def pattern_paths(self, weights: np.ndarray) -> np.ndarray:
        """Return the patterns' part of each (epoch, field, area), for these weights."""
        return np.tensordot(self.curves, self._maps(weights), 1)

    def evidence_on(self, pattern: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return axes for one pattern's weights, and the pull and precision along each, given the other patterns."""
        at, others = self.weights_of[pattern], self.weights.copy()
        others[:, at] = 0
        precision, axes = np.linalg.eigh(self.gram[:, at, at])
        pull = self.pull[:, at] - (self.gram[:, at] @ others[..., None])[..., 0]
        return axes, (pull[:, None] @ axes)[:, 0], np.maximum(precision, 0)


def _places(sizes: list[int]) -> list[slice]:
    return [slice(*pair) for pair in pairwise(np.cumsum([0, *sizes]))]
