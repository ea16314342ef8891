"""Each sentence of the findings, against the tables."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import urban_bayes as ub
from urban_bayes.city.scales import Scale
from urban_bayes.evaluation.compare import on_common_types
from urban_bayes.report import tables
from urban_bayes.report.findings import NO_INSPECTIONS, findings
from urban_bayes.report.wording import shown


def number(text):
    return float(text.replace(",", ""))


def hold(sentences, checks):
    """Every sentence must match one pattern, whose check gets its groups."""
    for sentence in sentences:
        ((found, check),) = [
            (found, check) for pattern, check in checks.items() if (found := re.fullmatch(pattern, sentence))
        ]
        assert check(*found.groups()), sentence


def test_a_city_with_inspections(fit, halves):
    areas = fit.training.areas.assign(district=fit.training.areas["name"].str.split().str[0])
    fit = replace(fit, training=replace(fit.training, areas=areas))
    ranked, scores = (
        ub.priorities(fit).set_index("type"),
        fit.ratings(units="inspector").set_index(["type", "name"])["mean"],
    )
    comparison, quiet = ub.compare({"svi": fit}, halves[1], bootstrap=0), ub.under_reporting(fit).query("upper < 1")
    ratios, changes = ub.odds_ratios(fit).query("type == 'pooled'").set_index("term"), fit.change("2022-02-13")
    lost, error = ub.missing_reports(fit).merge(quiet[["area_id"]]), ub.headline(comparison)["rating_rmse"]
    clear = (changes["lower"] * changes["upper"] > 0).groupby(changes["type"]).mean()

    def against(kind, value, own, city):
        return np.allclose(
            [value, np.average(scores[kind], weights=areas["population"])], [number(own), number(city)], atol=0.051
        )

    def worst(kind, first, second, third, own, city, expected):
        rows = ranked.loc[kind].head(19)
        return (
            rows["name"][:3].tolist() == [first, second, third]
            and against(kind, scores[kind, first], own, city)
            and int(expected) == round(rows["p_worst"].sum())
        )

    def district(kind, name, own, city):
        means = fit.aggregate(units="inspector").query("type == @kind").set_index("district")["mean"]
        return means.idxmin() == name and against(kind, means[name], own, city)

    def effect(term, step, size, way, low, high):
        unit = (
            "doubling"
            if step == "twice as high"
            else f"+{number(re.search(r'[0-9.]+', step)[0]) / (100 if 'points' in step else 1):g}"
        )
        stated = np.sort([1 + (1 if way == "higher" else -1) * int(each) / 100 for each in (low, size, high)])
        return ratios["unit"][term] == unit and np.allclose(
            stated, ratios.loc[term, ["per_unit_lower", "per_unit", "per_unit_upper"]].astype(float), atol=0.0051
        )

    sentences = findings(fit, {kind: rows.head(19).reset_index() for kind, rows in ranked.groupby("type")}, comparison)
    assert len(sentences) >= 9
    hold(
        sentences,
        {
            r"(.+) is most probably worst in (.+), (.+) and (.+)\. The first scores (\S+), "
            r"against (\S+) across the city\. "
            r"Of the 19 areas listed, expect about (\d+) to be truly among the 19 worst\.": worst,
            r"The worst district for (.+) is probably (.+), which scores (\S+), "
            r"against (\S+) across the city\.": district,
            r"Since 2022-02-13, hardly any area shows a clear change in (.+)\.": lambda kinds: (
                clear[re.split(", | and ", kinds)] <= 0.005
            ).all(),
            r"In the same condition, an area whose “(.+)” is (.+) has (\d+)% (\w+) odds of reporting "
            r"\(probably (\d+)% to (\d+)%\)\.": effect,
            r"Under-reporting is very likely in (\d+) of 199 areas, and strongest in (.+), (.+) and (.+), at about "
            r"(\d+)% of an average area's odds\.": lambda count, *rest: (
                (int(count), *rest) == (len(quiet), *quiet["name"][:3], f"{100 * quiet['odds'][:3].mean():.0f}")
            ),
            r"Those (\d+) areas made (\S+) reports of the inspected types\. At the city's typical "
            r"willingness they would have made about (\S+) more "
            r"\(probably (\S+) to (\S+)\)\.": lambda count, made, more, low, high: (
                (int(count), number(made), number(more))
                == (len(lost), lost["reports"].sum(), round(lost["mean"].sum()))
                and lost["lower"].sum() < number(low) < number(more) < number(high) < lost["upper"].sum()
            ),
            r"These data have no inspections of (.+) and (\d) more\. Those ratings .*": lambda kinds, more: (
                not set(kinds.split(", ")) & set(halves[0].rated_types) and int(more) == 7 - 3
            ),
            r"On inspections that it had not seen, the model's error was (\d+)% below .*": lambda gain: (
                int(gain) == round(100 - 100 * error["svi"] / error["city_mean"])
            ),
        },
    )


@pytest.mark.filterwarnings("ignore::urban_bayes.DataWarning")
def test_a_city_without(reports_only_fit, halves):
    city = halves[0]
    counts = pd.crosstab(
        city.areas["name"].to_numpy()[city.reports["area"]], np.array(city.types)[city.reports["type"]]
    )

    def most(kind, *parts):
        stated = [number(each) for each in parts[1::2]]
        return stated == counts[kind][list(parts[::2])].tolist() == counts[kind].nlargest(3).tolist()

    first, *sentences = findings(reports_only_fit, {}, None)
    assert (first, len(sentences)) == (NO_INSPECTIONS, 5)
    hold(sentences, {r"(.+) has the most reports in (.+) with (\S+), (.+) with (\S+) and (.+) with (\S+)\.": most})
    listed = ub.priorities(reports_only_fit)
    assert listed["p_worst"][listed["reports"] == 0].max() == 0


@pytest.mark.parametrize("flipped", [False, True])
def test_pass_or_fail_reads_as_a_failure_rate(fit, flipped):
    low = -1.0 if flipped else 0.0  # scores are kept with higher better
    scale = Scale("binary", low + 0.8, 0.4, low, low + 1, (low, low + 1), (0.2, 0.8))
    data = fit.training.data.assign(
        rating_mean=("type", [scale.mean] * 10),
        rating_sd=("type", [0.4] * 10),
        lower_is_better=("type", [flipped] * 10),
    )
    fit = replace(fit, training=replace(fit.training, data=data, scales={"Rodent": scale}))
    assert (
        shown(fit, "Rodent")._replace(average=0.0).against_city(-0.275)
        == "fails 31% of routine visits, against 20% across the city"
    )
    (row,) = (each for each in tables.forest(fit, None)["Rodent"] if each["term"] == "better condition")
    assert row["per_sd"] < 1 and row["per_unit"] < 1


def test_models_are_compared_on_the_same_types(fit, halves):
    partial = fit.ratings().query("type == 'Rodent'")
    comparison = ub.compare({"svi": fit, "one type": partial}, halves[1], baselines=(), bootstrap=0)
    values, counts = on_common_types(comparison)
    assert counts[["rating_rmse", "report_rmse"]].tolist() == [1, 10]
    assert values["rating_rmse"]["svi"] == pytest.approx(values["rating_rmse"]["one type"], abs=0.005)
    assert tables.comparison_table(comparison)["rows"][0][0] == "This model"
