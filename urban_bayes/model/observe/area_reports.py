"""Reports in whole areas: the paper's cases 2 and 3."""

import numpy as np
import numpyro

from urban_bayes.city.counts import Counts
from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.component import Component
from urban_bayes.model.distributions import ReportPeriods
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Evidence, Start, start_nearly_fixed
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import State


@pytree
class AreaReports(Component):
    """The slots with a report, out of those observed. A slot is a whole period, unless the type is a busy one."""

    hits: AnyArray | None  # (type, area), or None to draw them
    trials: AnyArray
    slots: AnyArray | None  # (type, 1), or None if every type has one

    @classmethod
    def of(cls, counts: Counts, observed: bool) -> "AreaReports":
        """Take the arrays from a city's counts."""
        slots, trials = counts.slots[:, None].astype(float), counts.slot_trials
        return cls(
            counts.slot_hits if observed else None,
            trials if observed else np.round(trials),
            slots if slots.max() > 1 else None,
        )

    def observe(self, state: State) -> None:
        state.area_logit, state.slot_trials = state.logit_of(), self.trials
        periods = ReportPeriods(state.area_logit, state.habit_field.rough, self.trials)
        with numpyro.plate("type", state.sizes.types, dim=-2), numpyro.plate("area", state.sizes.areas, dim=-1):
            state.slot_hits = numpyro.sample("area_reports", periods, obs=self.hits)

    def rough_evidence(self, state: State, guide: Guide) -> Evidence:
        at = state.layout.rated_at
        evidence = guide.messages["area_reports"].evidence.through(state.habit_field.rough[at] ** 2)
        return evidence.about(state.logit_of(at), state.area_slope)

    def start(self, fit: RoughFit) -> dict[str, Start]:
        target, precision = (each[fit.layout.rated_at] for each in fit.report_cells)
        return {"area_reports": start_nearly_fixed(target, precision)} if fit.sizes.rated else {}
