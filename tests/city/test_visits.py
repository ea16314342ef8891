"""Scales, the effects of visits, callers and margins, before any fit."""

import numpy as np
import pandas as pd
import pytest
import toy

import urban_bayes as ub

REPORTS, VISITS = toy.events(sites=200)
RNG = np.random.default_rng(0)
SMALL = {"areas": 60, "types": 2, "rated": 1, "sites": 1500}


@pytest.mark.parametrize(
    ("scores", "lower_is_better", "family"),
    [
        (RNG.integers(2, size=600), False, "binary"),
        (RNG.integers(1, 6, 600), False, "ordinal"),
        (RNG.poisson(1.2, 600), True, "count"),
        (RNG.normal(70, 10, 600).round(), False, "normal"),
    ],
)
def test_the_family_is_chosen_from_the_scores(scores, lower_is_better, family):
    city = ub.build_city(
        toy.grid(), None, VISITS.assign(type="Rats", rating=scores), lower_is_better=["Rats"] * lower_is_better
    )
    assert city.scales()["Rats"].family == family


def test_slips_get_heavy_tails_and_a_family_can_be_given():
    assert [ub.simulate_city(0, **SMALL, slips=each)[0].scales()["Rodent"].family for each in (0, 0.03)] == [
        "normal",
        "student",
    ]
    assert ub.build_city(toy.grid(), None, VISITS, family={"rats": "normal"}).scales()["Rats"].family == "normal"
    with pytest.raises(ub.InputError, match="count family takes whole numbers"):
        ub.build_city(toy.grid(), None, VISITS, family="count")


def effects(visits, **options):
    return ub.build_city(toy.grid(), None, visits.assign(type="Rats"), **options).counts().design.effects


def test_a_routine_level_is_the_reference_and_inspectors_are_averaged(tmp_path):
    visits = VISITS.assign(
        Kind=np.resize(["Routine", "ROUTINE", "Complaint"], 600), who=np.resize([1, 2, 2, None], 600)
    )
    found = effects(visits, adjust=["Kind", "who"])
    assert found[["level", "visits", "reference"]].to_numpy().tolist() == [
        ["Complaint", 200, 0],
        ["(not given)", 150, 0.25],
        ["1", 150, 0.25],
        ["2", 300, 0.5],
    ]
    assert effects(ub.read_inspections(visits, adjust={"Kind": "complaint"}))["level"].str.lower().tolist() == [
        "routine"
    ]
    with pytest.raises(ub.InputError, match="level of 'Kind'"):
        effects(visits, adjust={"Kind": "Initial"})
    (city := ub.build_city(toy.grid(), None, visits, adjust="who", exposure="income", family="normal")).save(
        tmp_path / "a.nc"
    )
    opened = ub.load_city(tmp_path / "a.nc")
    assert (opened.adjustments, opened.families) == (city.adjustments, city.families)
    np.testing.assert_array_equal(opened.log_exposure(), city.log_exposure())


def test_prompted_visits_are_recognised_and_routine_ones_at_reported_sites_are_not():
    routine, mixed = (ub.simulate_city(0, **SMALL, prompted=each)[0].counts().design for each in (0, 0.5))
    assert (routine.effects.empty, mixed.effects["column"].tolist()) == (True, ["after a report"])


@pytest.mark.parametrize(("lone_score", "levels"), [(0, ["alone"]), (1, [])])
def test_lone_visits_count_apart_only_if_they_score_worse(lone_score, levels):
    sweeps = pd.DataFrame(
        {"area_id": np.repeat(["01", "02"], 40), "date": toy.day(0), "rating": np.resize([1, 1, 1, 0], 80)}
    )
    lone = pd.DataFrame({"area_id": "03", "date": [toy.day(7 * week) for week in range(30)], "rating": lone_score})
    assert effects(pd.concat([sweeps, lone]))["level"].tolist() == levels


def test_a_busy_type_does_not_saturate():
    city, truth = ub.simulate_city(0, **SMALL, busy=True)
    counts, at = city.counts(), city.types.index("Street condition")
    assert (counts.slots[1 - at], counts.slots[at] > 1) == (1, True)
    assert (counts.slot_hits / counts.slot_trials)[at].max() < 0.9 < np.median((counts.hits / counts.trials)[at]) + 0.1
    chance = truth.reports.query("type == 'Street condition'")["value"]
    np.testing.assert_allclose(
        1 - (1 - counts.slot_hits[at] / counts.slot_trials[at]) ** counts.slots[at], chance, atol=0.12
    )


def test_one_address_that_calls_daily_counts_for_a_few_weeks():
    plain, called = (ub.simulate_city(0, **SMALL, repeat_caller=each)[0].counts() for each in (False, True))
    assert ((called.hits - plain.hits).max() > 50, 0 < (called.slot_hits - plain.slot_hits).sum() <= 3) == (True, True)


def test_margins_bring_a_noisy_covariate_nearer_the_truth():
    true, noisy = (ub.simulate_city(0, types=2, rated=1, margins=each)[0] for each in (0, 0.6))
    (mean, sd), exact = noisy.uncertain_design(), true.design()[:, 0]
    assert np.corrcoef(mean[:, 0], exact)[0, 1] > np.corrcoef(noisy.design()[:, 0], exact)[0, 1] + 0.02
    assert (sd[:, 0].min() > 0, sd[:, 1:].max()) == (True, 0)
