"""What a user can say about how a model is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar, get_args

from urban_bayes.errors import require, unknown
from urban_bayes.model.settings import ModelSettings, Priors

DeviceName = Literal["auto", "cpu", "gpu"]
# The share of steps whose gradient may overflow. A fit that loses more stands still without having converged.
MOST_LOST = 0.25
Settings = TypeVar("Settings", bound="RunSettings")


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
        By default 1,000, or 200 for a large city.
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


def split_keywords(kind: type[Settings], keywords: dict[str, Any]) -> tuple[ModelSettings, Settings]:
    """Sort a fit's keywords into the model's settings and the run's."""
    if isinstance(keywords.get("priors"), Mapping):
        keywords = keywords | {"priors": from_keywords(Priors, keywords["priors"])}
    return from_keywords(ModelSettings, keywords, kind), from_keywords(kind, keywords, ModelSettings)
