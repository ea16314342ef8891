"""How the covariates, the exposure, the embeddings and the hierarchy move each type's reports in an area."""

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import Normal

from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.component import Component, Term, TermStart
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Drawn, Evidence, Start, start_at
from urban_bayes.model.guide.pooled import draw_pooled, start_joint
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import Layout, State

# The mean and SD of the pooled value, and the spread between types.
INTERCEPT, EXPOSURE = (-3.0, 1.5, 2.5), (0.5, 0.5, 0.3)


def rating_slopes(state: State, name: str) -> Array:
    """Return how a term of the ratings moves each type's logit: its own for a rated type, and else the pooled one."""
    return state.by_type(state.area_slope * state.terms[name], state.pooled_slope * state.pooled[name])


def _spreads(state: State, name: str) -> Array:
    """Return (type, 1): the rated or the unrated types' spread."""
    rated = jnp.broadcast_to(state.scales[f"rated_{name}_spread"], (state.sizes.rated, 1))
    return state.by_type(rated, state.scales[f"unrated_{name}_spread"])


@pytree
class Coefficients(Component):
    """The paper's alpha and theta, on the latent scale, and how far an area's slope differs from a site's."""

    def scales(self, layout: Layout) -> dict[str, float]:
        priors = layout.settings.priors
        alpha, theta = priors.alpha_spread, priors.theta_spread
        return {"alpha_spread": alpha, "theta_spread": theta, "slope_spread": 1.5 * alpha}

    def terms(self, layout: Layout, scales: dict[str, AnyArray]) -> dict[str, Term]:
        priors = layout.settings.priors
        return {
            "alpha": Term(priors.alpha_mean, priors.alpha_sd, scales["alpha_spread"]),
            "theta": Term(0.0, priors.theta_sd, scales["theta_spread"], layout.sizes.covariates),
            "slope_gap": Term(0.0, priors.alpha_sd, scales["slope_spread"]),
            "report_share": Term(-0.4, 0.25, 0.2),
        }

    def shift_terms(self, state: State, guide: Guide) -> None:
        """A habit that resembles a covariate explains some of that covariate's effect."""
        guide.shifts["theta"] = guide.messages["habit_shift"] * state.overlap_axes[:, :-1].sum(axis=0)

    def start(self, fit: RoughFit) -> dict[str, Start]:
        loadings = fit.rated_reports.effects[:, len(fit.known) :].mean(axis=0)
        return {"habit_shift": Start(np.full((fit.sizes.rated, 1), np.linalg.norm(loadings)), 0.5)}

    def start_terms(self, fit: RoughFit) -> dict[tuple[str, ...], TermStart]:
        """Start from whole areas. The reports at sites overrule this for the types that have them."""
        (slope, precision), at = fit.area_slope, slice(1, 1 + fit.sizes.covariates)
        theta = fit.rated_reports.effects[:, at] - slope * fit.ratings.effects[:, at]
        return {
            ("alpha",): TermStart(slope, precision, 0.15),
            ("theta",): TermStart(theta, fit.rated_reports.precision[:, at, at]),
        }


@pytree
class ReportEffects(Component):
    """Each feature's whole effect on an area's logit is what the rating explains, plus a habit that is pooled.

    The whole effect is what is sampled, since that is what the data fix. A type without sites has theta for its
    covariates' habit. With a hierarchy, each group adds its effects to the habits of the types under it.
    """

    ancestry: AnyArray  # (type, group)

    def scales(self, layout: Layout) -> dict[str, float]:
        theta, habit = layout.settings.priors.theta_spread, layout.settings.priors.habit_scale
        covariate, loading = {"rated": 1.5, "unrated": 2, "group": 1}, {"rated": 0.5, "unrated": 1, "group": 0.5}
        return {f"{name}_covariate_spread": theta * each for name, each in covariate.items()} | {
            f"{name}_loading_spread": habit * each for name, each in loading.items()
        }

    def sample(self, state: State) -> None:
        sizes, count, relevance = state.sizes, state.sizes.covariates, state.scales.get("relevance", jnp.zeros(0))
        expected = jnp.zeros((sizes.types, count + sizes.dimensions))
        if self.ancestry.shape[1]:
            sd = jnp.append(
                jnp.repeat(state.scales["group_covariate_spread"], count),
                state.scales["group_loading_spread"] * relevance,
            )
            expected = self.ancestry @ numpyro.sample(
                "group_effects", Normal(0, sd).expand((self.ancestry.shape[1], len(sd))).to_event(2)
            )
        by_rating = (
            jnp.hstack([rating_slopes(state, "beta"), rating_slopes(state, "type_embedding")])
            if sizes.rated
            else 0 * expected
        )
        of_covariates, of_embedding = jnp.split(expected + by_rating, [count], axis=1)

        loadings, spread = of_embedding, _spreads(state, "loading") * relevance
        if sizes.dimensions:
            state.report_effect_prior = of_embedding, spread
            state.shared_habit = numpyro.sample(
                "shared_habit", Normal(0, state.priors.habit_scale * relevance).to_event(1)
            )
            loadings = numpyro.sample("report_loadings", Normal(of_embedding + state.shared_habit, spread).to_event(2))
        own = loadings - by_rating[:, count:] - state.shared_habit
        state.mimicked = own @ state.overlap + state.habit_overlap

        mean, sd, among = (
            np.r_[INTERCEPT[at], np.full(count, each), EXPOSURE[at]]
            for at, each in enumerate((0, state.priors.theta_sd, 0))
        )
        offset = jnp.pad(of_covariates, ((0, 0), (1, 1))) + jnp.pad(state.mimicked, ((0, 0), (1, 0)))
        among = among + (among == 0) * _spreads(state, "covariate")
        state.report_effect_prior = mean + offset, among
        pooled = state.kept["pooled_effects"] = numpyro.sample("pooled_effects", Normal(mean, sd).to_event(1))
        effects = numpyro.sample("report_effects", Normal(pooled + offset, among).to_event(2))
        state.report_effect_prior = (
            jnp.hstack([pooled + offset, of_embedding + state.shared_habit]),
            jnp.hstack([among, spread]),
        )
        if sizes.rated:
            at = state.layout.rated_at
            by_theta = by_rating[at, :count] + state.terms["theta"] + state.habit_overlap[:-1]
            taught = state.by_type(1 - state.layout.sited, jnp.zeros(())) * np.r_[0, np.ones(count), 0]
            effects = jnp.where(taught > 0, jnp.pad(state.by_type(by_theta, jnp.zeros(())), ((0, 0), (1, 1))), effects)
        state.report_effects = jnp.hstack([effects, loadings])

    def guide(self, state: State, guide: Guide) -> None:
        def shared_habit(*_: Array) -> Evidence:
            expected, spread = state.report_effect_prior
            return guide.messages["report_loadings"].evidence.about(expected).through(spread**2).summed()

        def pooled_effects(mean: Array, sd: Array) -> Drawn:
            (expected, spread), message = state.report_effect_prior, guide.messages["report_effects"]
            pooled, own, log_density = draw_pooled(
                guide, sd, spread, message._replace(target=message.target - expected)
            )
            guide.claims["report_effects"] = Drawn(expected + own)
            return Drawn(mean + pooled, log_density)

        guide.claims |= {"shared_habit": shared_habit, "pooled_effects": pooled_effects}

    def start(self, fit: RoughFit) -> dict[str, Start]:
        (effects, precision), known = fit.reports[:2], len(fit.known)
        diagonal, used = np.einsum("kii->ki", precision), np.ones((fit.sizes.types, known))
        used[fit.layout.rated_at, 1:-1] = fit.layout.sited  # where theta stands in, the data do not see these
        matrix = precision[:, :known, :known] * used[..., None] * used[:, None]
        starts = {"report_effects": start_joint(effects[:, :known], matrix, np.r_[0.05, np.full(known - 1, 0.02)])}
        if fit.sizes.dimensions:
            starts["report_loadings"] = start_at(effects[:, known:], diagonal[:, known:], least=0.02)
        if self.ancestry.shape[1]:
            values, trust = (
                np.delete(each, [0, known - 1], axis=1)
                for each in (effects, 1 / (1 / diagonal + fit.priors.theta_spread**2))
            )
            depth, evidence = np.maximum(self.ancestry.sum(axis=1, keepdims=True), 1), self.ancestry.T**2 @ trust
            target = self.ancestry.T @ (trust * (values - values.mean(axis=0)) / depth) / evidence
            starts["group_effects"] = start_at(target, evidence, least=0.05)
        return starts
