"""Users' own components."""

from collections.abc import Callable
from typing import Any

import jax
from numpyro.primitives import Messenger

from urban_bayes.errors import require
from urban_bayes.model.component import Component
from urban_bayes.model.state import State

# Names that the model's sites, its guide or a fit's posterior may have, besides those of the terms.
TAKEN = (
    "rating", "scores", "inspected", "area_reports", "site_reports", "between", "within", "selection", "area_slope",
    "log_scales", "visit_effects", "report_effects", "terms", "pooled", "guide", "position", "type", "area",
    "covariate", "chain", "draw", "drift", "season", "report_drift", "rating_drift", "period_reports", "epoch_reports",
)  # fmt: skip


class _Kept(Messenger):
    """Check a user's sites, and keep the values of those that are not data."""

    def __init__(self, state: State) -> None:
        self.state = state
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        name = str(msg.get("name"))
        require(
            msg["type"] != "param",
            f"{name!r} is a numpyro.param, which is not fitted. Give it a prior with numpyro.sample.",
        )
        taken = name in TAKEN or name.removeprefix("pooled_") in getattr(self.state, "terms", ())
        require(
            not taken or msg["type"] == "plate",
            f"The model has something called {name!r} already. Choose another name.",
        )

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "deterministic" or (msg["type"] == "sample" and not msg["is_observed"]):
            self.state.extras[msg["name"]] = msg["value"]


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
        if stage is not None:
            with _Kept(state):
                stage(state)

    def sample(self, state: State) -> None:
        self._run(getattr(self.inner, "sample", None), state)

    def observe(self, state: State) -> None:
        self._run(getattr(self.inner, "observe", self.inner if callable(self.inner) else None), state)

    def predict(self, state: State) -> None:
        self._run(getattr(self.inner, "predict", None), state)
