"""The data that the page's script draws from."""

import base64
from typing import Any

import numpy as np
import pandas as pd

from urban_bayes.city.calendar import iso
from urban_bayes.city.districts import DISTRICT
from urban_bayes.decisions.inspecting import inspect_next
from urban_bayes.decisions.missing import missing_reports
from urban_bayes.decisions.priorities import reliability, shortlist
from urban_bayes.decisions.reporting import under_reporting
from urban_bayes.posterior.estimates import half_width
from urban_bayes.posterior.fit import Fit
from urban_bayes.report import palette
from urban_bayes.report.findings import BLURRED, MOST_TYPES, most_reported, type_order
from urban_bayes.report.tables import sensitive_covariates
from urban_bayes.report.wording import last_year, plain_name, shown

INTERVAL = ("mean", "lower", "upper")


def packed(values: Any) -> dict[str, Any]:
    """Pack some values into 16 bits each. The lowest stands for a missing one."""
    values = np.asarray(values, float).ravel()
    largest = np.abs(np.nan_to_num(values)).max(initial=0)
    exact = largest < 32767 and (np.nan_to_num(values) % 1 == 0).all()
    step = 1.0 if exact else float(largest / 32767 + 1e-12)
    whole = np.nan_to_num(np.round(values / step), nan=-32768).astype("<i2")
    return {"step": step, "bytes": base64.b64encode(whole.tobytes()).decode()}


def _columns(table: pd.DataFrame, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: packed(table[name]) for name in names}


def payload(fit: Fit, by_type: dict[str, pd.DataFrame], k: int) -> dict[str, Any]:
    """Gather every type's layers and lists. `by_type` has each type's `priorities`."""
    training, ids, order = fit.training, pd.Index(fit.training.areas["area_id"]), type_order(fit)
    inspected, reporters = (
        bool(training.rated.any()),
        fit.cells["reporter"].to_numpy().tolist() if "propensity" in fit.cells else [],
    )
    detailed = [
        name
        for at, name in enumerate(order)
        if inspected and (at < MOST_TYPES or training.rated[training.position(name)])
    ]
    moving, districted = inspected and fit.timeline is not None, DISTRICT in training.areas

    def split(table: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
        return {} if table is None else dict(tuple(table.groupby("type", sort=False)))

    changes = split(fit.change(*last_year(fit)) if moving else None)
    paths = split(fit.trajectories(detailed) if moving else None)
    districts = split(fit.aggregate() if districted else None)
    district_changes = split(fit.change(*last_year(fit), by=DISTRICT) if moving and districted else None)
    resolved, bases, missing, types = reliability(fit), fit.bases(), training.missing, []
    for name in sorted(order, key=str.casefold):
        at = training.position(name)
        layers = {
            key: training.data[key].to_numpy()[at] for key in ("reports", "inspections")[: 1 + int(training.rated[at])]
        }
        layers |= {"missing": missing[at]} if missing[at].any() else {}
        entry: dict[str, Any] = {"name": name, "basis": bases[at], "reported": bool(training.reported[at])}
        if inspected:
            rows = by_type[name]
            area = ids.get_indexer(rows["area_id"])
            layers |= {"rating": fit.cells["rating"].to_numpy()[at], "sd": fit.cells["rating_sd"].to_numpy()[at]}
            layers["worst"] = pd.Series(rows["p_worst"].to_numpy(), area).reindex(range(len(ids)))
            if training.rated[at]:  # the page works out the other types' intervals, which are symmetric
                layers["lower"], layers["upper"] = fit.ratings_at(at, np.array([[-1.0], [1.0]]) * half_width(0.9))
            layers |= {"change": changes[name]["mean"], "change_sd": changes[name]["sd"]} if moving else {}
            entry |= {
                "blurred": bool(resolved[name] < BLURRED),
                "shown": shown(fit, name)._asdict(),
                "list": np.column_stack([area[:k], rows[["rank_lower", "rank_upper", "report_rank"]].head(k)]).tolist(),
                "next": ids.get_indexer(inspect_next(fit, name, min(5, k), k)["area_id"]).tolist()
                if name in detailed
                else [],
                "serves": _serves(fit, name, k) if name in detailed else [],
                "reporter": reporters.index(name) if name in reporters else 0,
                "path": _columns(paths[name], (*INTERVAL, "score")) if name in paths else None,
            }
        else:
            entry["list"] = ids.get_indexer(most_reported(fit, name, k)["area_id"])[:, None].tolist()
        if districted:
            entry["districts"] = _columns(districts[name], (*INTERVAL, "inspections", "reports"))
            entry["district_change"] = _columns(district_changes[name], INTERVAL) if district_changes else None
        types.append(entry | {"layers": {key: packed(values) for key, values in layers.items()}})
    names = next(iter(districts.values()))["district"].tolist() if districted else []
    return {
        "ids": ids.tolist(),
        "names": training.areas["name"].tolist(),
        "population": packed(training.areas["population"].where(training.peopled)),
        "uninhabited": np.flatnonzero(~training.inhabited).tolist(),
        "districts": names,
        "district": pd.Index(names).get_indexer(training.areas[DISTRICT]).tolist() if districted else [],
        "inspected": inspected,
        "k": k,
        "reach": half_width(0.9),
        "since": last_year(fit)[0],
        "epochs": [iso(day) for day in fit.timeline.history.days] if fit.timeline else [],
        "types": types,
        "first": order[0],
        "reporters": [_reporter(fit, name, ids, names) for name in reporters],
        "colours": {
            "diverging": palette.swatches(palette.WORSE_TO_BETTER),
            "amount": palette.swatches(palette.LITTLE_TO_MUCH),
            "chance": palette.swatches(palette.UNLIKELY_TO_LIKELY),
            "empty": palette.EMPTY,
        },
    }


def _reporter(fit: Fit, name: str, ids: pd.Index, districts: list[str]) -> dict[str, Any]:
    """Return the log odds of reporting, and the missing reports by area and by district."""
    odds = under_reporting(fit, name).set_index("area_id").reindex(ids)
    found: dict[str, Any] = {"odds": _columns(np.log(odds[["odds", "lower", "upper"]]), ("odds", "lower", "upper"))}
    if "propensity_errors" in fit.cells:
        found["lost"] = _columns(missing_reports(fit, name).set_index("area_id").reindex(ids), INTERVAL)
        if districts:
            found["district_lost"] = _columns(
                missing_reports(fit, name, DISTRICT).set_index("district").reindex(districts), INTERVAL
            )
    return found


def _serves(fit: Fit, name: str, k: int) -> list[str]:
    """Say whom each list serves, by income and race where the city has them."""
    serves = shortlist(fit, name, k).serves.dropna()
    labels = {
        "posterior": "on this list",
        "report counts": "by report counts",
        "truly worst": "in the truly worst areas",
    }
    return [
        f"“{plain_name(covariate)}” against the city's average: "
        + "; ".join(
            f"{row.ratio:.2f} times {labels[row.list]} ({row.lower:.2f} to {row.upper:.2f})"
            for row in rows.itertuples()
        )
        + "."
        for covariate, rows in serves[serves["covariate"].isin(sensitive_covariates(fit))].groupby(
            "covariate", sort=False
        )
    ]
