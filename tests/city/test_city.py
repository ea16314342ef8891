import numpy as np
import pandas as pd
import pytest
import toy
from toy import day, grid

import urban_bayes as ub
from urban_bayes.city.hierarchy import ancestry


@pytest.mark.parametrize("by_id", [True, False])
def test_a_date_split_is_the_city_that_never_saw_the_test_rows(by_id):
    reports, inspections = (rows if by_id else rows.drop(columns="site_id") for rows in toy.events())
    inspections.loc[inspections["date"] >= day(31), "rating"] *= 100
    whole = ub.build_city(grid(), reports, inspections, ["income"], day(0), day(56), match_distance=300)
    alone = ub.build_city(grid(), reports, inspections, ["income"], day(0), day(31), match_distance=300)
    train, test = whole.split(day(31))
    pd.testing.assert_frame_equal(train.rating_scale(), alone.rating_scale())
    pd.testing.assert_frame_equal(train.counts().site_reports(), alone.counts().site_reports())
    np.testing.assert_array_equal(train.counts().trials, alone.counts().trials)
    assert len(train.reports) + len(test.reports) == len(whole.reports)


def test_splits_by_area_and_type_keep_the_graph(tiny):
    train, test = tiny.split(areas=["01", "05"])
    assert train.areas is test.areas is tiny.areas
    assert not train.counts().trials[:, [0, 4]].any()
    assert set(test.inspections["area"]) == {0, 4} == set(tiny.inspections["area"]) - set(train.inspections["area"])
    train, test = tiny.split(types=["Rats"], keep_reports=True)
    assert (train.rated_types, test.rated_types, len(train.reports)) == (("Potholes",), ("Rats",), len(tiny.reports))


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({}, "one of"),
        ({"date": "2031-01-01"}, "is empty"),
        ({"areas": ["99"]}, "area '99'"),
        ({"types": ["Rat"]}, "mean 'Rats'"),
    ],
)
def test_bad_splits(tiny, split, message):
    with pytest.raises(ub.InputError, match=message):
        tiny.split(**split)


def test_a_saved_city_opens_whole(tiny, tmp_path):
    city = tiny.with_gaps([{"areas": ["02"], "end": day(10)}]).with_hierarchy({"Rats": "Street", "Potholes": "Street"})
    city.save(tmp_path / "city.nc")
    opened = ub.load_city(tmp_path / "city.nc")
    toy.assert_same_city(city, opened)
    assert (opened.audit, opened.edges.tolist(), repr(opened)) == (city.audit, city.edges.tolist(), repr(city))
    assert opened.areas.geom_equals(city.areas).all()
    with pytest.raises(ub.InputError, match="not a saved fit"):
        ub.load_fit(tmp_path / "city.nc")


def test_a_name_can_recur_on_two_levels_and_a_node_can_have_two_parents(tiny):
    table = pd.DataFrame(
        {
            "agency": ["A", "B", "A", "B"],
            "reason": ["Rats", "Rats", "Rats", "Din"],
            "type": ["Rats", "Rats", "Potholes", "Noise"],
        }
    )
    shares = ancestry(tiny.with_hierarchy(table).hierarchy, tiny.types)
    # The columns are the reason Rats and the two agencies. Din holds one type, and so shares nothing.
    assert sorted(shares.T.tolist()) == [[0, 0.5, 0.5], [0, 1, 1], [1, 0.5, 0.5]]


def test_a_cycle_is_named(tiny):
    with pytest.raises(ub.InputError, match="cycle: pests > health > pests"):
        tiny.with_hierarchy({"Rats": "Pests", "Pests": "Health", "Health": "Pests"})
