"""Inspections: a site's level is Normal around its area's rating, and its family turns that into each visit's score."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import Distribution, constraints
from scipy.special import logit

from urban_bayes.model.arrays import AnyArray, pytree, static
from urban_bayes.model.component import Component, Term, TermStart
from urban_bayes.model.families.base import Family
from urban_bayes.model.families.continuous import NormalScores
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Evidence, Message, Start, seen_at, start_at
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.observe.summaries import MOST_CLASSES, Summaries
from urban_bayes.model.observe.visit_rows import VisitRows
from urban_bayes.model.state import Layout, State


class AllScores(Distribution):
    """Every visit's z-score as one event, since the visits to a site share its level."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.real_vector

    def __init__(self, state: State, rows: tuple[VisitRows, ...]) -> None:
        self.state, self.rows = state, rows
        super().__init__(event_shape=(sum(len(each.at) for each in rows),), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        if sample_shape:
            return jax.vmap(lambda each: self.sample(each, sample_shape[1:]))(jax.random.split(key, sample_shape[0]))
        scores = jnp.zeros(self.event_shape)
        for each, own in zip(self.rows, jax.random.split(key, len(self.rows)), strict=True):
            scores = scores.at[each.at].set(each.sample(own, self.state))
        return scores

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        def one(scores: Array) -> AnyArray:
            return sum(each.log_likelihood(self.state, self.state.rating, scores[each.at]).sum() for each in self.rows)

        return jnp.vectorize(one, signature="(n)->()")(value)


@pytree
class Scores(Component):
    """The likelihood of the scores.

    Attributes
    ----------
    collapsed
        Whether this is for a fit, which merges what it can. Otherwise every visit is in one site, `scores`.
    summaries
        Of every type. They are the whole likelihood of a type that has no `rows`.
    scores : (visit,)
        For a model that is not collapsed: the observed scores, or None to draw them.
    shift, position, share : (visit,)
        And what its own effects roughly add to each, its site's place in the summaries, and its share of that site.
    """

    collapsed: bool = static()
    families: tuple[Family, ...]
    summaries: Summaries
    rows: tuple[VisitRows, ...]
    scores: AnyArray | None = None
    shift: AnyArray = None
    position: AnyArray = None
    share: AnyArray = None

    @classmethod
    def of(cls, fit: RoughFit, collapsed: bool, observed: bool) -> "Scores":
        """Take the arrays from a city's counts."""
        summable = collapsed and fit.sites["visits"].nunique() <= MOST_CLASSES
        adjusted = np.isin(fit.layout.rated_at, fit.counts.design.effects["type"])
        rows = tuple(
            VisitRows.of(fit, kind, collapsed)
            for kind, family in enumerate(fit.families)
            if not summable or type(family) is not NormalScores or adjusted[kind]
        )
        summaries = Summaries.of(fit.site_scores, fit.sizes.rated, fit.sizes.areas)
        if collapsed:
            return cls(True, tuple(fit.families), summaries, rows)
        kind, visits, area = (fit.sites[name].to_numpy() for name in ("kind", "visits", "area"))
        position = (kind * len(summaries.visits) + Summaries.classes(visits)[1]) * fit.sizes.areas + area
        scores, site = fit.visits["score"].to_numpy() if observed else None, fit.visits["site"].to_numpy()
        return cls(
            False, tuple(fit.families), summaries, rows, scores, fit.adjusted.shift, position[site], 1 / visits[site]
        )

    def terms(self, layout: Layout, scales: dict[str, AnyArray]) -> dict[str, Term]:
        return {"log_noise": Term(-0.3, 0.5, 0.4), "logit_reliability": Term(0.0, 1.0, 0.8)}

    def sample(self, state: State) -> None:
        state.families = [family.with_parameters(f"cutpoints_{kind}") for kind, family in enumerate(self.families)]
        terms = state.terms["log_noise"], state.terms["logit_reliability"]
        # Each kind of family works on all the types at once, which compiles faster than one by one.
        for at, family in enumerate({type(each): each for each in self.families}.values()):
            own = np.array([[type(each) is type(family)] for each in self.families])
            between, within = family.noise_sds(*terms)
            state.between = jnp.where(own, between, state.between) if at else between
            state.within = jnp.where(own, within, state.within) if at else within

    def log_likelihood(self, state: State, rating: Array) -> Array:
        """Return the log probability of each (rated type, area)'s scores, at these ratings."""
        total, rating = jnp.zeros_like(rating), rating + state.timing_mean + state.timing_error
        if len(self.rows) < len(rating):
            total = self.summaries.log_likelihood(rating, state.between**2, state.within**2)
        for each in self.rows:
            total = total.at[each.kind].set(each.log_likelihood(state, rating, each.score))
        return total

    def observe(self, state: State) -> None:
        state.summaries = self.summaries
        if self.collapsed:
            numpyro.factor("scores", self.log_likelihood(state, state.rating).sum())
        else:
            state.scores = numpyro.sample("scores", AllScores(state, self.rows), obs=self.scores)
            totals = jax.ops.segment_sum(
                (state.scores - self.shift) * self.share, self.position, self.summaries.totals.size
            )
            state.summaries = self.summaries._replace(totals=totals.reshape(self.summaries.totals.shape))

    def rough_evidence(self, state: State, guide: Guide) -> Evidence:
        return self.evidence(state, guide).through(state.timing_variance)

    def evidence(self, state: State, guide: Guide) -> Evidence:
        """Return what the scores say of the part that is still to be drawn of what their visits saw.

        Measurements are their own message, which follows the noise. The learned one only corrects that.
        """
        mean, precision = self.summaries.pooled(state.between**2, state.within**2)
        if self.rows:
            message, linear = guide.messages["scores"], np.array([[each.linear] for each in self.families])
            mean = message.target + linear * mean
            precision = jnp.exp(message.log_precision) * jnp.where(linear, precision, precision > 0)
        return seen_at(mean, precision).about(state.rating + state.visit_offset)

    def start(self, fit: RoughFit) -> dict[str, Start]:
        starts = {
            f"cutpoints_{kind}": start_at(
                np.zeros(shape), np.sum(fit.visits["kind"] == kind) / (4 + 4 * shape[0]), least=0.05
            )
            for kind, family in enumerate(self.families)
            if (shape := family.parameter_shape())
        }
        if self.rows:
            linear = np.array([[each.linear] for each in self.families])
            inexact = np.isin(np.arange(len(linear)), [each.kind for each in self.rows])[:, None]
            message, step = start_at(fit.scores.mean, fit.scores.precision, most=3.0)
            step = Message(0.5 * step.target, 0.2)  # the start is near, and longer steps add noise
            starts["scores"] = Start(
                Message(*(each * ~linear for each in message)), Message(*(each * inexact for each in step))
            )
        return starts

    def start_terms(self, fit: RoughFit) -> dict[tuple[str, ...], TermStart]:
        scores, linear = fit.scores, np.array([[each.linear] for each in self.families])
        sites, repeats = np.bincount(fit.sites["kind"])[:, None], scores.repeats[:, None]
        noise = np.where(linear, np.log(scores.variance)[:, None] / 2, -0.3)
        graded = np.array([[bool(scale.grades)] for scale in fit.counts.scales])
        return {
            ("log_noise",): TermStart(
                noise, np.where(linear, sites / 2, sites / 10 * ~graded), 0.03 if linear.all() else 0.15
            ),
            ("logit_reliability",): TermStart(
                logit(scores.reliability)[:, None], repeats / np.where(linear, 12, 50) + 0.05, 0.15
            ),
        }
