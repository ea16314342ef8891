"""What a user can say about the model."""

from dataclasses import dataclass, field, fields
from typing import Literal, get_args

from urban_bayes.errors import require, unknown

Variant = Literal["full", "ratings_only", "reports_only"]
SiteCovariate = Literal["level", "score"]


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
        Eigenvectors that carry each smooth field, for every district of up to 2,500 areas.
    site_covariate
        What a site's reports respond to: its estimated `level`, or its last noisy `score` as in the paper.
    """

    variant: Variant = "full"
    embedding_size: int = 10
    basis_size: int = 256
    site_covariate: SiteCovariate = "level"
    priors: Priors = field(default_factory=Priors)

    def __post_init__(self) -> None:
        for name, choices in (("variant", Variant), ("site_covariate", SiteCovariate)):
            if getattr(self, name) not in get_args(choices):
                raise unknown(name, getattr(self, name), get_args(choices))
        require(1 <= self.embedding_size <= 100, "embedding_size must be from 1 to 100.")
        require(1 <= self.basis_size <= 2000, "basis_size must be from 1 to 2000.")
