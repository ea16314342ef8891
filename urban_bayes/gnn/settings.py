"""The paper's network and loss weights."""

from dataclasses import dataclass
from typing import get_args

from urban_bayes.errors import require, unknown
from urban_bayes.settings import RunSettings, Variant

# The first layer has areas x width weights, so the default width stops growing at about the paper's size.
MOST_WEIGHTS = 2500**2


@dataclass(frozen=True)
class GnnSettings(RunSettings):
    """The defaults are the paper's, apart from the number of steps.

    Attributes
    ----------
    width
        Of the hidden layer. By default the number of areas, or fewer past 2,500 areas.
    observed_weight, rating_weight, rating_penalty, theta_penalty, alpha_penalty
        Gamma 1 to 5 of the paper's equation 21.
    coefficient_gradient
        How much the rows without a rating teach the coefficients: 0 freezes them, and the paper uses 0.6
        when ratings are sparse.
    area_intercepts
        Not in the paper: give each type's area-level reports an intercept of their own. The paper's single
        intercept is a site's, so it pushes the ratings of uninspected areas far down.
    """

    variant: Variant = "full"
    width: int | None = None
    embedding_size: int = 50
    observed_weight: float = 20.0
    rating_weight: float = 1.0
    rating_penalty: float = 1e-6
    theta_penalty: float = 0.0
    alpha_penalty: float = 0.0
    coefficient_gradient: float = 0.0
    area_intercepts: bool = False
    learning_rate: float = 0.01
    steps: int = 600

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.variant not in get_args(Variant):
            raise unknown("variant", self.variant, get_args(Variant))
        weights = (
            self.observed_weight,
            self.rating_weight,
            self.rating_penalty,
            self.theta_penalty,
            self.alpha_penalty,
        )
        require(all(each >= 0 for each in weights), "The loss weights cannot be negative.")
        require(0 <= self.coefficient_gradient <= 1, "coefficient_gradient must be from 0 to 1.")
        require(self.width is None or 1 <= self.width <= 20_000, "width must be from 1 to 20,000.")
        require(1 <= self.embedding_size <= 5000, "embedding_size must be from 1 to 5,000.")
        require(self.steps >= 1 and self.learning_rate > 0, "steps and learning_rate must be positive.")

    def hidden_width(self, areas: int) -> int:
        """Return the hidden layer's width for a city."""
        return self.width or max(self.embedding_size, min(areas, MOST_WEIGHTS // areas))
