"""The URBAN paper's tables 1 to 8 and figures 2 to 7, for the posterior and the GNN, on any city."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import urban_bayes as ub
from urban_bayes.city.loading import settings_of
from urban_bayes.io.files import staged, write_csv
from urban_bayes.studies import figures, paper, tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", nargs="?", help="a specification or a saved city; by default, a simulated city")
    parser.add_argument("--data", help="the folder with the specification's files")
    parser.add_argument("--out", type=Path, required=True, help="run again with the same folder to resume")
    parser.add_argument("--quick", action="store_true", help="one window, one trial and one sparsity")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    for name in ("windows", "step-months", "trials", "sparse-trials"):
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--sizes", type=int, nargs="+", help="the numbers of ratings to keep")
    parser.add_argument("--theta", nargs="+", metavar="NAME=VALUE", help="the semi-synthetic coefficients' means")
    args = parser.parse_args()
    args.theta = args.theta and {name: float(value) for name, value in (each.split("=") for each in args.theta)}
    given = {name: value for name, value in vars(args).items() if value is not None and hasattr(paper.QUICK, name)}
    protocol = replace(paper.QUICK if args.quick else paper.Protocol(), **given)

    city = ub.load_city(args.spec, args.data) if args.spec else ub.simulate_city(seed=0)[0]
    found = paper.reproduce(
        city, args.out / "fits", protocol, settings_of(args.spec) if args.spec else {}, client=args.scheduler
    )
    with staged(args.out) as scratch:
        for name, table in (tables.tables(found) | {"failures": found.study.failures}).items():
            write_csv(table, scratch / f"{name}.csv")
        for name, figure in figures.figures(found):
            figure.savefig(scratch / f"{name}.png", dpi=110)
    print(
        f"{len(found.study.trials)} fits, {len(found.study.failures)} failed. The tables and figures are in {args.out}"
    )


if __name__ == "__main__":
    try:
        main()
    except ub.InputError as error:
        sys.exit(f"Error: {error}")
