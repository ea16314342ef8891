"""Fits are slow to compile, so the tests share a few."""

from dataclasses import replace

import pytest
import toy
from hypothesis import settings

import urban_bayes as ub

settings.register_profile("quick", max_examples=8, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
SCRIPT, FORMULA = "<script>alert(1)</script>", "=SUM(A1)"


@pytest.fixture(scope="session")
def simulated():
    """The demo's city, with one uninhabited area."""
    city, truth = ub.simulate_city(seed=0)
    return replace(
        city, areas=city.areas.assign(population=city.areas["population"].mask(lambda s: s.index == 71, 0))
    ), truth


@pytest.fixture(scope="session")
def halves(simulated):
    return simulated[0].split("2023-02-13")


@pytest.fixture(scope="session")
def fit(halves):
    return ub.run_svi(halves[0])


@pytest.fixture(scope="session")
def gnn(halves):
    return ub.fit_gnn(halves[0])


@pytest.fixture(scope="session")
def hostile_fit(halves):
    """Names that a page, a spreadsheet or a plot could take for code, and a gap in a quarter of the areas."""
    train = halves[0]
    names = {"Rodent": SCRIPT, "Noise": FORMULA, "Graffiti": r"$\bad{$"}
    areas = train.areas.assign(name="</script><img src=x onerror=alert(2)>" + train.areas["name"])
    areas["district"] = "@<b>" + train.areas["name"].str.split().str[0]
    city = replace(train, types=tuple(names.get(name, name) for name in train.types), areas=areas, name=SCRIPT)
    return ub.run_svi(city.with_gaps([{"areas": train.areas["area_id"][:50], "start": "2022-07-04"}]))


@pytest.fixture(scope="session")
def reports_only_fit(halves):
    hierarchy = {"Noise": ["Nuisance", "Housing"], "Graffiti": "Nuisance", "Heat and hot water": "Housing"}
    return ub.run_svi(halves[0].with_hierarchy(hierarchy), variant="reports_only")


@pytest.fixture(scope="session")
def tiny():
    return ub.build_city(toy.grid(), *toy.events(), ["income"], toy.START, toy.day(56))
