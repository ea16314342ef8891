"""Patterns over the areas that the types share: the generative form of the paper's graph convolutions."""

import jax
import jax.numpy as jnp
import numpy as np

from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.basis import to_areas
from urban_bayes.model.component import Component
from urban_bayes.model.fields import Field, spectrum, standard_normal
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Start, seen_at, start_at, start_smooth
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import Layout, State


@pytree
class Embeddings(Component):
    """Each dimension is noise propagated over the graph, plus a rough part, with a variance of 1.

    By chance a pattern partly resembles a covariate, and no data can tell that part from the covariate's own effect.
    So it is taken out of `state.embedding`, and kept as the few numbers in `state.overlap`. The coefficients then
    trade off against those alone, which a guide can follow.

    Attributes
    ----------
    axes : (axis, area)
        Orthonormal vectors that span the constant, the covariates and the exposure.
    to_effects : (axis, covariate + 1)
        The coefficients on the covariates and the exposure that make each axis.
    axis_spectra : (axis, weight)
        The square of each axis's weight on each eigenvector.
    """

    axes: AnyArray
    to_effects: AnyArray
    axis_spectra: AnyArray

    @classmethod
    def of(cls, fit: RoughFit) -> "Embeddings":
        """Find the axes."""
        left, values, axes = np.linalg.svd(fit.known, full_matrices=False)
        used = (values > 1e-3 * values[0])[:, None]
        axes = axes * used
        return cls(
            axes, (left.T * used / np.maximum(values, 1e-9)[:, None])[:, 1:], fit.layout.basis.project(axes) ** 2
        )

    def scales(self, layout: Layout) -> dict[str, np.ndarray]:
        size = layout.sizes.dimensions
        return {
            "relevance": 1 / np.sqrt(np.arange(1, size + 1)),  # on each one's loadings, so that unused ones shrink away
            "embedding_reach": np.full(size, layout.settings.priors.reach),
            "embedding_roughness": np.full(size, 0.6),
        }

    def sample(self, state: State) -> None:
        ratio, reach = (state.scales[f"embedding_{name}"][:, None] for name in ("roughness", "reach"))
        share = jax.lax.rsqrt(1 + ratio**2)
        field = state.embedding_field = Field(share * spectrum(state.basis, reach), ratio * share)
        state.embedding = to_areas(state.basis, field.smooth * standard_normal("embedding_smooth", field.smooth.shape))
        whole = state.embedding + field.rough * standard_normal("embedding_rough", state.embedding.shape)
        state.embedding = whole - (whole @ self.axes.T) @ self.axes
        sd = jnp.sqrt(field.smooth**2 @ self.axis_spectra.T + field.rough**2)
        state.overlap = (sd * standard_normal("embedding_overlap", sd.shape)) @ self.to_effects
        # The shared habit has an overlap of its own, since only that one trades off against the pooled coefficients.
        state.overlap_sd = sd
        state.overlap_axes = standard_normal("habit_overlap", sd.shape[1:])[:, None] * self.to_effects

    def guide(self, state: State, guide: Guide) -> None:
        smooth, rough = guide.messages["embedding_smooth"], guide.messages["embedding_rough"]
        guide.claims["embedding_smooth"] = lambda *_: seen_at(
            smooth.target, smooth.precision(state.embedding_field.rough**2)
        ).about(loading=state.embedding_field.smooth)
        guide.claims["embedding_rough"] = lambda *_: rough.evidence.about(state.embedding, state.embedding_field.rough)

    def start(self, fit: RoughFit) -> dict[str, Start]:
        size = fit.sizes.dimensions
        fits = [fit.reports, fit.ratings] if fit.sizes.rated else [fit.reports]
        precision = 0.05 + sum(np.einsum("ka,kd->da", each.weight, each.effects[:, -size:] ** 2) for each in fits)
        rough = np.full((size, 1), 0.3)
        return {
            "embedding_smooth": start_smooth(
                fit.layout.basis.project(fit.embedding), 1 / (1 / precision + rough), rough
            ),
            "embedding_rough": start_at(fit.embedding, precision, most=3.0),
            "embedding_overlap": start_at(np.zeros((size, len(self.axes))), 0.3, most=2.0),
            "habit_overlap": start_at(np.zeros(len(self.axes)), 0.1, most=2.0),
        }
