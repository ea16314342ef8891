"""Users' own components."""

from collections.abc import Callable
from typing import Any

import jax
from numpyro import handlers

from urban_bayes.errors import require
from urban_bayes.model.component import Component
from urban_bayes.model.state import State

# What a fit's posterior may hold besides the model's terms.
TABLE_NAMES = ("rating", "between", "within", "selection", "area_slope", "type", "area", "covariate", "chain", "draw")


@jax.tree_util.register_static
class Extension(Component):
    """Runs a `Component`, or a function of the state as its `observe`, and keeps the draws of its sites.

    Its arrays are compiled into the fit as constants, so each fit that has one compiles afresh.
    """

    def __init__(self, inner: Any) -> None:
        require(
            not isinstance(inner, type) and (callable(inner) or hasattr(inner, "sample") or hasattr(inner, "observe")),
            f"extend takes instances of urban_bayes.Component, or functions of the state, and not {inner!r}.",
        )
        self.inner = inner

    def _run(self, stage: Callable[[State], Any] | None, state: State) -> None:
        if stage is None:
            return
        with handlers.trace() as sites:
            stage(state)
        for name, site in sites.items():
            require(
                site["type"] != "param",
                f"{name!r} is a numpyro.param, which is not fitted. Give it a prior with numpyro.sample.",
            )
            if site["type"] == "deterministic" or (site["type"] == "sample" and not site["is_observed"]):
                require(
                    name not in (*getattr(state, "terms", ()), *state.scales, *TABLE_NAMES),
                    f"The model has something called {name!r} already. Choose another name.",
                )
                state.extras[name] = site["value"]

    def sample(self, state: State) -> None:
        self._run(getattr(self.inner, "sample", None), state)

    def observe(self, state: State) -> None:
        self._run(getattr(self.inner, "observe", self.inner if callable(self.inner) else None), state)

    def predict(self, state: State) -> None:
        self._run(getattr(self.inner, "predict", None), state)
