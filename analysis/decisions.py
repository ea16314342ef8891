"""Are the lists right, their probabilities calibrated, and "inspect next" worth following? On simulated cities."""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

import urban_bayes as ub
from urban_bayes.evaluation.metrics import top_k
from urban_bayes.simulate.city import Truth
from urban_bayes.simulate.scenario import Scenario

K, BUDGET, SITES = 20, 20, 5
SPARSE = {"sites": 1500, "inspected": 0.6}


def inspected(city: ub.City, truth: Truth, chosen: pd.DataFrame, rng: np.random.Generator) -> ub.City:
    """Inspect new sites in the chosen areas, on the last day so that they bring no reports of their own."""
    cells = chosen.merge(truth.ratings).loc[lambda rows: rows.index.repeat(SITES)]
    visits = pd.DataFrame(
        {
            "day": city.calendar.end - 1,
            "type": pd.Index(city.types).get_indexer(cells["type"]),
            "area": pd.Index(city.areas["area_id"]).get_indexer(cells["area_id"]),
            "site": city.inspections["site"].max() + 1 + np.arange(len(cells)),
            "rating": np.round(rng.normal(cells["score"], 10 * np.hypot(Scenario.between, Scenario.noise))),
        }
    )
    return replace(city, inspections=pd.concat([city.inspections, visits], ignore_index=True))


def one_city(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    city, truth = ub.simulate_city(seed, **SPARSE)
    fit, rng = ub.run_svi(city), np.random.default_rng(seed)
    ids = city.areas["area_id"].to_numpy()
    plans = {
        "after inspect_next": [
            ub.inspect_next(fit, name, BUDGET, K, sites=SITES)[["area_id", "type"]] for name in city.rated_types
        ],
        "after random inspections": [
            pd.DataFrame({"area_id": rng.choice(ids, BUDGET, replace=False), "type": name}) for name in city.rated_types
        ],
    }
    ranked = ub.priorities(fit, k=K)
    orders = {
        "posterior": ranked.assign(order=ranked["rank"]),
        "report counts": ranked.assign(order=-ranked["reports"]),
        "GNN": ub.fit_gnn(city).ratings().rename(columns={"mean": "order"}),
        "GNN, area intercepts": ub.fit_gnn(city, area_intercepts=True).ratings().rename(columns={"mean": "order"}),
    }
    for name, plan in plans.items():
        orders[name] = ub.priorities(
            ub.run_svi(inspected(city, truth, pd.concat(plan), rng)), city.rated_types, K
        ).rename(columns={"rank": "order"})
    found = [
        (
            seed,
            name,
            rated,
            top_k(rows["order"].to_numpy(float), rows["value"].to_numpy(), K, np.ones((1, len(rows))))[0],
        )
        for name, order in orders.items()
        for (_, rated), rows in order[["area_id", "type", "order"]].merge(truth.ratings).groupby(["type", "rated"])
    ]
    cells = ranked.merge(truth.ratings)
    cells["true rank"] = cells.groupby("type")["value"].rank()
    return pd.DataFrame(found, columns=["seed", "list", "rated", "found"]), cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cities", type=int, default=10)
    lists, cells = map(pd.concat, zip(*(one_city(1000 + at) for at in range(parser.parse_args().cities)), strict=True))
    print(f"Share of the truly worst {K} found\n{lists.pivot_table('found', 'list', 'rated', sort=False).round(3)}")
    by_city = lists[lists["rated"]].pivot_table("found", "seed", "list")
    gain = by_city["after inspect_next"] - by_city["after random inspections"]
    print(f"inspect_next less random: {gain.mean():.3f}, standard error {gain.sem():.3f}")
    bins = pd.cut(cells["p_worst"], [0, 0.05, 0.2, 0.4, 0.6, 0.8, 1], include_lowest=True)
    print(
        cells.assign(worst=cells["true rank"] <= K)
        .groupby(bins)
        .agg(stated=("p_worst", "mean"), true=("worst", "mean"), cells=("worst", "size"))
        .round(3)
    )
    print(
        "90% rank intervals hold the true rank: "
        f"{cells['true rank'].between(cells['rank_lower'], cells['rank_upper']).mean():.3f}"
    )
