"""From a `City` to the network's point estimates."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from urban_bayes.city.city import City
from urban_bayes.errors import require
from urban_bayes.gnn.loss import collapsed_rows
from urban_bayes.gnn.network import convolution_graph
from urban_bayes.gnn.settings import GnnSettings
from urban_bayes.gnn.training import train
from urban_bayes.inference.device import find_device
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.fitting import fitting_on, record
from urban_bayes.posterior.labelling import coefficient_bases
from urban_bayes.posterior.points import by_reports, point_estimates
from urban_bayes.posterior.training import variant_counts
from urban_bayes.progress import progress_bar
from urban_bayes.settings import from_keywords


def fit_gnn(city: City, *, seed: int = 0, progress: bool | None = None, **settings: Any) -> Estimates:
    """Train the paper's graph neural network.

    `settings` are the attributes of `GnnSettings`, such as `variant`, `width` and `steps`. The result has the
    same three tables as a `Fit`, with a `mean` and no interval, and it saves and loads in the same way.
    """
    chosen: GnnSettings = from_keywords(GnnSettings, settings)
    counts, training = variant_counts(city, chosen.variant, seed)
    rows, device = collapsed_rows(counts, city.calendar.shares().sum()), find_device(chosen.device)
    with progress_bar("Training the GNN", progress) as report, fitting_on(device):
        found = train(rows, convolution_graph(city.edges, len(city.areas)), chosen, seed, report)
    require(np.isfinite(found.losses).all(), "The GNN's loss overflowed. Lower learning_rate.")

    chance, rated, bases = expit(found.logit), counts.rated.any(), coefficient_bases(counts)
    own = found.coefficients[bases != ""]
    terms: dict[str, Any] = {"alpha": (("type",), own[:, 0])} if rated else {}
    if city.covariates:
        terms["theta"] = (("type", "covariate"), own[:, 2:])
    terms |= {f"pooled_{name}": (dims[1:], values.mean(axis=0)) for name, (dims, values) in terms.items() if len(own)}
    return point_estimates(
        training,
        record("gnn", seed, device, chosen) | {"width": chosen.hidden_width(len(city.areas))},
        {"rating": found.rating if rated else by_reports(chance), "chance": chance},
        terms if len(own) else {},
        bases,
        pd.DataFrame({"step": np.arange(len(found.losses)) + 1, "loss": found.losses}),
    )
