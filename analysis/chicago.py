"""Chicago's six windows of 18 + 6 months. python analysis/chicago.py DATA [--store DIR]"""

import argparse
import warnings
from pathlib import Path

import urban_bayes as ub
from urban_bayes import studies

MODELS = {
    "posterior": {"method": "svi"},
    "GNN": {"method": "gnn"},
    "GNN, reports only": {"method": "gnn", "variant": "reports_only"},
    **{name: {"method": name} for name in ("kriging", "area_mean", "city_mean", "report_frequency", "report_gp")},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--store", default="results/chicago-fits")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*was filled", ub.DataWarning)
    city = ub.load_city(Path(__file__).parents[1] / "models/chicago.toml", args.data).window("2011-10-01")
    found = studies.run_study(
        city, studies.with_models(studies.rolling_windows(city, step_months=3), MODELS), args.store
    )
    print(ub.headline(found.summary().rename(columns={"mean": "value"})).round(3).to_string())
    by_window = found.scores.query("metric == 'rating_correlation' and type == 'average'")
    print(by_window.pivot(index="model", columns="replicate", values="value").round(3).to_string())
