"""What a simulated city is like."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from urban_bayes.errors import require, unknown
from urban_bayes.io.limits import check_size

# Each covariate's typical value and SD (of its log, for the first two), and its loading on affluence.
COVARIATES = {
    "income": (11.0, 0.45, 0.8),
    "density": (8.8, 0.7, -0.2),
    "renter": (0.55, 0.13, -0.5),
    "white": (0.45, 0.14, 0.6),
    "degree": (0.4, 0.11, 0.7),
    "age": (37.0, 5.0, 0.3),
}
LOGGED = ("income", "density")
TYPES = (
    "Rodent", "Street condition", "Food establishment", "Park maintenance", "Consumer complaint", "Noise",
    "Graffiti", "Illegal dumping", "Street light", "Blocked driveway", "Heat and hot water", "Damaged tree",
)  # fmt: skip
SIZES: dict[str, dict[str, Any]] = {
    "small": {},
    "paper": {"areas": 2292, "types": 139, "rated": 5, "sites": 400_000, "covariates": 6, "factors": 6},
}


@dataclass(frozen=True)
class Scenario:
    """The keywords of `simulate_city`. Ratings and their parts are in units near one SD of a score.

    Attributes
    ----------
    areas, types, rated, covariates, weeks, sites
        How many. The sites are shared out among the rated types.
    inspected
        The share of areas that a rated type's inspectors visit. Some of the gaps are whole districts.
    repeats
        The mean number of further visits to a site.
    signal, between, noise
        The SD of ratings between areas, of levels between an area's sites, and of a site's scores.
    factors, shared
        How many patterns the types share, and their share of a rating's variance, covariates aside.
    reach, smooth, smoothness
        How many neighbours away areas stay alike, the share of a field's variance that is smooth, and
        whether it is smooth over the "graph" or over "distance".
    grades, pass_fail, counts
        Scores of 0, 1 or 2, of 0 or 1, or counts of faults, and not continuous ones.
    slips
        The share of continuous scores that are far off.
    inspectors
        The SD of the inspectors' strictness. The city then has an `inspector` column in `adjust`.
    prompted
        The share of reports at sites that bring an unlabelled visit, which finds things worse than usual.
    repute
        How far inspectors go only where the condition and the reports are bad, from 0 to 1.
    shared_habit
        The SD of a further habit that every type shares, at its sites and in its areas.
    exposure
        How strongly reports follow an area's population, which is then uneven. At 1 they are in proportion.
    busy
        Whether the last type is reported many times a week, from many addresses.
    repeat_caller
        Whether one address, in the last type's best area, reports it every day.
    margins
        The SD of the error in the first covariate, in its own SDs. The city then has its margins of error.
    drift
        The SD of a rating's change in a year. The habits then drift too, half as fast.
    seasons
        How far the seasons move the logit of a report, up and down.
    app
        What an app adds to every type's logit, from just past the middle of the window. It adds more in richer areas.
    improvement
        What is added to the ratings of a random 15% of the areas, for the last third of the window.
    alpha, habit
        The pooled effect of a rating on reports, and the SD of the habits that demographics don't explain.
    theta, beta
        Covariates whose effect on reports, or on ratings, is fixed at a value for every type.
    """

    areas: int = 200
    types: int = 10
    rated: int = 3
    covariates: int = 4
    weeks: int = 78
    sites: int = 6000
    inspected: float = 0.7
    repeats: float = 1.0
    signal: float = 0.5
    between: float = 0.6
    noise: float = 0.6
    factors: int = 2
    shared: float = 0.4
    reach: float = 3.0
    smooth: float = 0.6
    smoothness: Literal["graph", "distance"] = "graph"
    grades: bool = False
    pass_fail: bool = False
    counts: bool = False
    slips: float = 0.0
    inspectors: float = 0.0
    prompted: float = 0.0
    repute: float = 0.0
    shared_habit: float = 0.0
    exposure: float = 0.0
    busy: bool = False
    repeat_caller: bool = False
    margins: float = 0.0
    drift: float = 0.0
    seasons: float = 0.0
    app: float = 0.0
    improvement: float = 0.0
    alpha: float = -0.7
    habit: float = 0.4
    theta: Mapping[str, float] = field(default_factory=dict)
    beta: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_size(self.areas, self.types)
        require(
            self.areas >= 10 and self.types >= 1 and self.weeks >= 2, "Simulate at least 10 areas, 1 type and 2 weeks."
        )
        require(0 <= self.rated <= self.types, f"Of {self.types} types, {self.rated} cannot be rated.")
        require(self.sites >= 5 * self.rated, "Each rated type needs at least 5 sites.")
        require(0 <= self.covariates <= len(COVARIATES), f"There are at most {len(COVARIATES)} covariates.")
        require(0 < self.inspected <= 1, "inspected is a share of the areas, above 0.")
        require(self.grades + self.pass_fail + self.counts <= 1, "Choose one of grades, pass_fail and counts.")
        require(
            all(0 <= each <= 1 for each in (self.slips, self.prompted, self.repute)),
            "slips, prompted and repute are from 0 to 1.",
        )
        require(self.covariates or not self.margins, "margins needs a covariate.")
        if self.smoothness not in ("graph", "distance"):
            raise unknown("smoothness", self.smoothness, ("graph", "distance"))
        for name in (*self.theta, *self.beta):
            if name not in self.covariate_names:
                raise unknown("covariate", name, self.covariate_names)

    @property
    def moving(self) -> bool:
        """Whether anything changes over time."""
        return any((self.drift, self.seasons, self.app, self.improvement))

    @property
    def covariate_names(self) -> list[str]:
        """The covariates' names."""
        return list(COVARIATES)[: self.covariates]

    @property
    def type_names(self) -> list[str]:
        """The types' names, the rated ones first."""
        rounds = (divmod(at, len(TYPES)) for at in range(self.types))
        return [TYPES[at] + (f" {turn + 1}" if turn else "") for turn, at in rounds]
