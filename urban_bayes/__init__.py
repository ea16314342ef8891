"""Neighbourhood conditions and under-reporting, from sparse inspections and biased 311 reports.

Names are imported on first use, so that `urban-bayes --help` is quick and the model runs without geopandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from urban_bayes import plots as plots
    from urban_bayes import studies as studies
    from urban_bayes.city.build import build_city as build_city
    from urban_bayes.city.city import City as City
    from urban_bayes.city.loading import load_city as load_city
    from urban_bayes.city.released import load_released as load_released
    from urban_bayes.decisions.clusters import area_clusters as area_clusters
    from urban_bayes.decisions.clusters import type_clusters as type_clusters
    from urban_bayes.decisions.fairness import fairness_audit as fairness_audit
    from urban_bayes.decisions.fairness import fairness_tradeoff as fairness_tradeoff
    from urban_bayes.decisions.inspecting import inspect_next as inspect_next
    from urban_bayes.decisions.interventions import intervention_effect as intervention_effect
    from urban_bayes.decisions.missing import missing_reports as missing_reports
    from urban_bayes.decisions.priorities import priorities as priorities
    from urban_bayes.decisions.priorities import shortlist as shortlist
    from urban_bayes.decisions.reporting import covariate_effects as covariate_effects
    from urban_bayes.decisions.reporting import odds_ratios as odds_ratios
    from urban_bayes.decisions.reporting import under_reporting as under_reporting
    from urban_bayes.errors import ConvergenceWarning as ConvergenceWarning
    from urban_bayes.errors import DataWarning as DataWarning
    from urban_bayes.errors import FetchError as FetchError
    from urban_bayes.errors import InputError as InputError
    from urban_bayes.evaluation.agreement import agreement as agreement
    from urban_bayes.evaluation.baselines import fit_baseline as fit_baseline
    from urban_bayes.evaluation.compare import compare as compare
    from urban_bayes.evaluation.compare import headline as headline
    from urban_bayes.gnn.fitting import fit_gnn as fit_gnn
    from urban_bayes.io.areas import read_areas as read_areas
    from urban_bayes.io.fetch.plan import fetch_data as fetch_data
    from urban_bayes.io.readers import read_inspections as read_inspections
    from urban_bayes.io.readers import read_reports as read_reports
    from urban_bayes.model.component import Component as Component
    from urban_bayes.posterior.estimates import Estimates as Estimates
    from urban_bayes.posterior.fit import Fit as Fit
    from urban_bayes.posterior.fitting import numpyro_model as numpyro_model
    from urban_bayes.posterior.fitting import run_nuts as run_nuts
    from urban_bayes.posterior.fitting import run_svi as run_svi
    from urban_bayes.posterior.storage import load_fit as load_fit
    from urban_bayes.report.exports import write_geopackage as write_geopackage
    from urban_bayes.report.exports import write_outputs as write_outputs
    from urban_bayes.report.page import write_report as write_report
    from urban_bayes.settings import Priors as Priors
    from urban_bayes.simulate.city import simulate_city as simulate_city
    from urban_bayes.simulate.semi_synthetic import semi_synthetic as semi_synthetic

_HOMES = {
    "City": "city.city",
    "Component": "model.component",
    "ConvergenceWarning": "errors",
    "DataWarning": "errors",
    "Estimates": "posterior.estimates",
    "FetchError": "errors",
    "Fit": "posterior.fit",
    "InputError": "errors",
    "Priors": "settings",
    "agreement": "evaluation.agreement",
    "area_clusters": "decisions.clusters",
    "build_city": "city.build",
    "compare": "evaluation.compare",
    "covariate_effects": "decisions.reporting",
    "fairness_audit": "decisions.fairness",
    "fairness_tradeoff": "decisions.fairness",
    "fetch_data": "io.fetch.plan",
    "fit_baseline": "evaluation.baselines",
    "fit_gnn": "gnn.fitting",
    "headline": "evaluation.compare",
    "inspect_next": "decisions.inspecting",
    "intervention_effect": "decisions.interventions",
    "load_city": "city.loading",
    "load_fit": "posterior.storage",
    "load_released": "city.released",
    "missing_reports": "decisions.missing",
    "numpyro_model": "posterior.fitting",
    "odds_ratios": "decisions.reporting",
    "priorities": "decisions.priorities",
    "read_areas": "io.areas",
    "read_inspections": "io.readers",
    "read_reports": "io.readers",
    "run_nuts": "posterior.fitting",
    "run_svi": "posterior.fitting",
    "semi_synthetic": "simulate.semi_synthetic",
    "shortlist": "decisions.priorities",
    "simulate_city": "simulate.city",
    "type_clusters": "decisions.clusters",
    "under_reporting": "decisions.reporting",
    "write_geopackage": "report.exports",
    "write_outputs": "report.exports",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("urban-bayes")
    if name in ("plots", "studies"):
        return import_module(f"urban_bayes.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'urban_bayes' has no attribute {name!r}")
    return getattr(import_module(f"urban_bayes.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
