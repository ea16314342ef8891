"""Smooth weights of fields that are seen only where inspectors went.

The eigenvectors are orthogonal over the whole city, and not over the inspected part of it. Drawn one by one,
the weights would be too sure in a district without inspections, and would bias the fields' scales. So the
broadest weights are drawn together, from their exact Gaussian conditional given the finer ones.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import rsqrt

from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.basis import Basis, to_weights
from urban_bayes.model.guide.block import Guide, log_standard_normal
from urban_bayes.model.guide.linalg import inverse_root, log_diagonal, times
from urban_bayes.model.guide.messages import Drawn, Evidence, SmoothMessage, Start, start_smooth
from urban_bayes.model.guide.moments import Regression

# The broad weights' Cholesky factors may cost about this many operations in each patch.
BUDGET = 0.75e6


@pytree
class Coverage:
    """Where some fields are seen, and roughly what was seen there. These are fixed before the fit."""

    target: AnyArray  # (field, area)
    weight: AnyArray  # (field, area), with a mean of 1
    gram: AnyArray  # (field, patch, broad weight, weight): the eigenvectors' products under `weight`

    @classmethod
    def of(cls, target: np.ndarray, weight: np.ndarray, basis: Basis) -> "Coverage":
        """Describe fields that are seen at `target` with a precision of `weight`."""
        weight = (weight + 1e-12) / (weight + 1e-12).mean(axis=1, keepdims=True)
        broad = min(len(basis.rows[0]), max(16, int(np.cbrt(2 * BUDGET / len(target)))))
        parts = zip(basis.rows, np.split(basis.in_patches(weight), len(basis.rows), axis=1), strict=True)
        gram = [[(rows[:broad] * each) @ rows.T for each in part] for rows, part in parts]
        return cls(target, weight, np.swapaxes(gram, 0, 1))

    def start(self, fit: Regression, noise: AnyArray = 1.0) -> Start:
        """Start the message of `draw`. Its sampling noise will be in units of `noise`."""
        _, patches, broad, size = self.gram.shape
        fine = np.tile(np.arange(size) >= broad, patches)
        message, step = start_smooth(fit.smooth_target * fine, fit.weight, np.exp(2 * fit.log_field[:, 1:2]))
        message = SmoothMessage(
            message.target, message.log_coverage.repeat(2, axis=1), message.log_noise - np.log(noise)
        )
        # A broad weight's message is only a small correction.
        return Start(message, step._replace(target=step.target * np.where(fine, 1.0, 0.3)))

    def draw(
        self, guide: Guide, basis: Basis, so_far: Array, sd: Array, target: Array, precision: Array, other: Evidence
    ) -> Drawn:
        """Draw the standardised weights, (field, weight).

        Parameters
        ----------
        so_far
            What the earlier draws put at each area.
        sd
            The weights' prior SDs.
        target, precision
            The learned message. A fine weight's target is its own, and a broad one's is a correction to the exact
            mean. The precision is (field, 2): for the broad weights and for the fine.
        other
            Evidence on the standardised weights from data that cover every area.
        """
        count, patches, broad, _ = self.gram.shape
        projected = to_weights(basis, jnp.concatenate([so_far, self.weight * (self.target - so_far)]))
        noise = guide.noise(sd.shape)

        def cut(values: AnyArray) -> list[Array]:
            return jnp.split(jnp.broadcast_to(values, sd.shape).reshape(count, patches, -1), [broad], axis=-1)

        (sd_broad, sd_fine), (noise_broad, noise_fine) = cut(sd), cut(noise)
        (base_broad, base_fine), (pull_broad, pull_fine) = cut(1 + other.precision), cut(other.pull)
        of_broad, of_fine = precision[:, 0, None, None], precision[:, 1, None, None]

        fine_precision = base_fine + of_fine * sd_fine**2
        scale = rsqrt(fine_precision)
        fine = scale * (scale * (pull_fine + of_fine * sd_fine * cut(target - projected[:count])[1]) + noise_fine)

        among_broad, with_fine = jnp.split(self.gram, [broad], axis=-1)
        residual = cut(target + projected[count:])[0] - times(with_fine, sd_fine * fine)
        scaled = jnp.sqrt(of_broad) * sd_broad
        matrix = scaled[..., None] * among_broad * scaled[..., None, :] + base_broad[..., None] * jnp.eye(broad)
        # The jitter keeps float32 rounding from making a nearly singular matrix indefinite.
        root = inverse_root(matrix * (1 + 1e-5 * jnp.eye(broad)))
        wide = times(root.mT, times(root, pull_broad + of_broad * sd_broad * residual) + noise_broad)

        log_jacobian = jnp.log(fine_precision).sum() / 2 - log_diagonal(root)
        return Drawn(
            jnp.concatenate([wide, fine], axis=-1).reshape(sd.shape), log_standard_normal(noise) + log_jacobian
        )
