"""What a user can say about the model, and about how it is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar, get_args

from urban_bayes.errors import require, unknown

Variant = Literal["full", "ratings_only", "reports_only"]
SiteCovariate = Literal["level", "score"]
Epoch = Literal["auto", "month", "quarter", "half-year", "year", "none"]
FamilyName = Literal["normal", "student", "binary", "ordinal", "count"]
DeviceName = Literal["auto", "cpu", "gpu"]
# The share of steps whose gradient may overflow. A fit that loses more stands still without having converged.
MOST_LOST = 0.25
Settings = TypeVar("Settings", bound="RunSettings")


@dataclass(frozen=True)
class Priors:
    """Prior settings, for z-scored ratings and covariates. See ``docs/model.md``.

    A `*_sd` is the SD of a Normal prior on a pooled value. The rest, `alpha_mean` apart, are medians of
    log-normal priors on scales that the fit learns, and `scale_sd` is the SD of their logs.
    """

    alpha_mean: float = -0.4
    alpha_sd: float = 0.6
    alpha_spread: float = 0.2
    theta_sd: float = 0.4
    theta_spread: float = 0.1
    beta_scale: float = 0.08
    loading_scale: float = 0.12
    rating_scale: float = 0.3
    habit_scale: float = 0.3
    drift_scale: float = 0.15
    reach: float = 6.0
    scale_sd: float = 1.0

    def __post_init__(self) -> None:
        require(abs(self.alpha_mean) < 100, f"The prior alpha_mean cannot be {self.alpha_mean}.")
        for name in (each.name for each in fields(self) if each.name != "alpha_mean"):
            value = getattr(self, name)
            require(0 < value < 1000, f"The prior {name} must be between 0 and 1000, not {value}.")


@dataclass(frozen=True)
class ModelSettings:
    """The model's shape.

    Attributes
    ----------
    variant
        Use both kinds of data, or only one.
    embedding_size
        The most dimensions that types share. Unused ones shrink away.
    basis_size
        Eigenvectors that carry each smooth field, for every 2,500 areas.
    site_covariate
        What a site's reports respond to: its estimated `level`, or its last noisy `score` as in the paper.
    selection
        Whether to model which areas were inspected.
    epoch
        The step in which conditions move. With "none" they stand still over the window.
    """

    variant: Variant = "full"
    embedding_size: int = 10
    basis_size: int = 256
    site_covariate: SiteCovariate = "level"
    selection: bool = True
    epoch: Epoch = "auto"
    priors: Priors = field(default_factory=Priors)

    def __post_init__(self) -> None:
        for name, choices in (("variant", Variant), ("site_covariate", SiteCovariate), ("epoch", Epoch)):
            if getattr(self, name) not in get_args(choices):
                raise unknown(name, getattr(self, name), get_args(choices))
        require(1 <= self.embedding_size <= 100, "embedding_size must be from 1 to 100.")
        require(1 <= self.basis_size <= 2000, "basis_size must be from 1 to 2000.")


@dataclass(frozen=True)
class RunSettings:
    """`device` is "cpu", "gpu", or "auto" for a GPU when JAX has one."""

    device: DeviceName = "auto"

    def __post_init__(self) -> None:
        if self.device not in get_args(DeviceName):
            raise unknown("device", self.device, get_args(DeviceName))


@dataclass(frozen=True)
class SviSettings(RunSettings):
    """When SVI stops, and how many draws it keeps.

    Attributes
    ----------
    max_steps
        A fit that has not converged by then is marked as such.
    tolerance
        How far the coefficients and the ratings may still move, as a root mean square in posterior SDs.
    draws
        By default 1,000, or down to 200 for a large city.
    """

    max_steps: int = 8000
    tolerance: float = 0.15
    draws: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.max_steps <= 200_000, "max_steps must be from 1 to 200,000.")
        require(0 < self.tolerance <= 0.5, "tolerance must be above 0 and at most 0.5.")
        require(self.draws is None or 20 <= self.draws <= 100_000, "draws must be from 20 to 100,000.")


@dataclass(frozen=True)
class NutsSettings(RunSettings):
    """Chains, and the warm-up steps and kept draws of each."""

    chains: int = 2
    warmup: int = 500
    draws: int = 500
    target_accept: float = 0.9
    max_tree_depth: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.chains >= 1 and self.warmup >= 1 and self.draws >= 10, "NUTS needs a chain, a warm-up and 10 draws."
        )
        require(0 < self.target_accept < 1, "target_accept must be between 0 and 1.")


def from_keywords(kind: type[Any], keywords: Mapping[str, Any], *others: type[Any]) -> Any:
    """Build one kind of settings from keywords, some of which may belong to the other kinds."""
    known = [each.name for one in (kind, *others) for each in fields(one)]
    for name in keywords:
        if name not in known:
            raise unknown("setting", name, known)
    return kind(**{each.name: keywords[each.name] for each in fields(kind) if each.name in keywords})


def model_settings(keywords: Mapping[str, Any], *others: type[Any]) -> ModelSettings:
    """Build the model's settings from keywords, in which the priors may be a mapping."""
    if isinstance(keywords.get("priors"), Mapping):
        keywords = {**keywords, "priors": from_keywords(Priors, keywords["priors"])}
    return from_keywords(ModelSettings, keywords, *others)


def split_keywords(kind: type[Settings], keywords: dict[str, Any]) -> tuple[ModelSettings, Settings]:
    """Sort a fit's keywords into the model's settings and the run's."""
    return model_settings(keywords, kind), from_keywords(kind, keywords, ModelSettings)
