"""What a fit found, in plain sentences."""

from collections.abc import Iterator

import pandas as pd

from urban_bayes.city.districts import DISTRICT
from urban_bayes.decisions.missing import missing_reports
from urban_bayes.decisions.priorities import priorities, reliability
from urban_bayes.decisions.reporting import odds_ratios, under_reporting
from urban_bayes.evaluation.compare import on_common_types
from urban_bayes.posterior.fit import Fit
from urban_bayes.report.wording import in_words, last_year, natural_step, plain_name, shown

# Below this share of the variance between areas resolved, a list of the worst is mostly chance.
BLURRED = 0.25
MOST_TYPES = 5
# A 90% interval misses one area in ten by chance, so fewer clear areas than this share are no finding.
BY_CHANCE = 0.005
NO_INSPECTIONS = (
    "There are no inspections, so this page shows where reports come from. It cannot say where things are worst, "
    "or who stays silent."
)


def type_order(fit: Fit) -> list[str]:
    """Return the types with inspections first, and otherwise the most reported first."""
    totals = fit.training.data[["inspections", "reports"]].sum("area").to_pandas().assign(rated=fit.training.rated)
    return totals.sort_values(["rated", "reports"], ascending=False, kind="stable").index.tolist()


def most_reported(fit: Fit, type: str, k: int) -> pd.DataFrame:
    """Return the `area_id`, `name`, `type` and `reports` of up to k areas with the most reports."""
    rows = pd.DataFrame(fit.training.areas[["area_id", "name"]])
    rows = rows.assign(type=type, reports=fit.training.data["reports"].to_numpy()[fit.training.position(type)])
    return rows[rows["reports"] > 0].nlargest(k, "reports")


def findings(fit: Fit, worst: dict[str, pd.DataFrame], comparison: pd.DataFrame | None) -> list[str]:
    """Say where it is worst, what changed and who is not heard. `worst` has each type's list."""
    bases = dict(zip(fit.training.types, fit.bases(), strict=True))
    rated = [name for name in type_order(fit) if bases[name] == "inspections"][:MOST_TYPES]
    sentences = [*_where(fit, rated, worst), *_changes(fit, rated)] if rated else [NO_INSPECTIONS, *_reported(fit)]
    if "propensity" in fit.cells:
        sentences += _who_reports(fit)
    if borrowed := [name for name in type_order(fit) if bases[name] == "borrowed coefficients"]:
        sentences.append(
            f"These data have no inspections of {in_words(borrowed, 3)}. Those ratings come from reports, corrected "
            "by what the inspected types show of who reports, and are less sure."
        )
    if (share := fit.training.missing[fit.training.reported]).any():
        found = any(note.startswith("Gap found") for note in fit.training.audit.notes)
        sentences.append(
            f"Reports {'seem to be' if found else 'are'} missing for {max(share.mean(), 0.001):.1%} of the areas, "
            "types and time. Those gaps count as unknown, and not as an absence of problems. They are listed under "
            "The data."
        )
    return sentences + ([] if comparison is None else list(_against_constant(comparison)))


def _named(fit: Fit, rows: pd.DataFrame) -> list[str]:
    """Name some areas. One that has only an id gets its district too."""
    areas = fit.training.areas.set_index("area_id").loc[rows["area_id"]]
    districts = areas.get(DISTRICT, [""] * len(areas))
    return [
        f"{name} (district {district})" if district and name == at else name
        for at, name, district in zip(areas.index, areas["name"], districts, strict=True)
    ]


def _reported(fit: Fit) -> Iterator[str]:
    for name in type_order(fit)[:MOST_TYPES]:
        if len(rows := most_reported(fit, name, 3)):
            places = [
                f"{place} with {count:,}" for place, count in zip(_named(fit, rows), rows["reports"], strict=True)
            ]
            yield f"{name} has the most reports in {in_words(places)}."


def _where(fit: Fit, types: list[str], worst: dict[str, pd.DataFrame]) -> Iterator[str]:
    resolved, areas = reliability(fit), fit.training.areas[fit.training.inhabited]
    for name in types:
        rows, words = worst[name], shown(fit, name)
        if resolved[name] < BLURRED:
            yield f"For {name}, the data cannot tell areas apart, so its list of the worst is mostly chance."
            continue
        yield (
            f"{name} is most probably worst in {in_words(_named(fit, rows.head(3)))}. The first "
            f"{words.against_city(rows['mean'].iloc[0])}. Of the {len(rows)} areas listed, expect about "
            f"{rows['p_worst'].sum():.0f} to be truly among the {len(rows)} worst."
        )
        if DISTRICT in areas and areas[DISTRICT][areas[DISTRICT] != ""].nunique() > 1:
            top = priorities(fit, name, 1, by=DISTRICT).iloc[0]
            if top["p_worst"] >= 0.5:
                condition = words.against_city(top["mean"])
                yield f"The worst district for {name} is probably {top['district']}, which {condition}."


def _changes(fit: Fit, types: list[str]) -> Iterator[str]:
    if fit.timeline is None:
        return
    (start, end), still = last_year(fit), []
    changes = fit.change(start, end)
    for name in types:
        rows = changes[changes["type"] == name][fit.training.inhabited]
        worse, better = int((rows["upper"] < 0).sum()), int((rows["lower"] > 0).sum())
        if worse + better > BY_CHANCE * len(rows):
            yield (
                f"Since {start}, {name} has clearly got worse in {worse:,} and better in {better:,} "
                f"of {len(rows):,} areas."
            )
        else:
            still.append(name)
    if still:
        yield f"Since {start}, hardly any area shows a clear change in {in_words(still)}."


def _who_reports(fit: Fit) -> Iterator[str]:
    ratios = odds_ratios(fit).query("type == 'pooled'").set_index("term")
    clear = ratios[(ratios["per_sd_lower"] > 1) | (ratios["per_sd_upper"] < 1)].drop("rating", errors="ignore")
    for term, row in clear.iterrows():
        low, high = sorted(abs(row[key] - 1) for key in ("per_unit_lower", "per_unit_upper"))
        yield (
            f"In the same condition, an area whose “{plain_name(term)}” is {natural_step(fit, term, row.unit)} has "
            f"{abs(row.per_unit - 1):.0%} {'higher' if row.per_unit > 1 else 'lower'} odds of reporting (probably "
            f"{low:.0%} to {high:.0%})."
        )
    if clear.empty and (names := [f"“{plain_name(each)}”" for each in fit.training.covariates]):
        yield f"The data show no clear effect of {in_words(names, 8)} on who reports."
    odds = under_reporting(fit)
    if len(quiet := odds[odds["upper"] < 1]):
        yield (
            f"Under-reporting is very likely in {len(quiet):,} of {len(odds):,} areas, and strongest in "
            f"{in_words(_named(fit, quiet.head(3)))}, at about {quiet['odds'].head(3).mean():.0%} of an "
            "average area's odds."
        )
        if "propensity_errors" in fit.cells:
            lost = missing_reports(fit, by=dict.fromkeys(quiet["area_id"], "quiet")).iloc[0]
            if lost["lower"] >= 1:
                yield (
                    f"Those {len(quiet):,} areas made {lost['reports']:,} reports of the inspected types. At the "
                    f"city's typical willingness they would have made about {lost['mean']:,.0f} more "
                    f"(probably {lost['lower']:,.0f} to {lost['upper']:,.0f})."
                )
    else:
        yield "No area clearly under-reports."
    if ratios.loc["rating", "per_sd_upper"] >= 1:
        yield "Worse conditions do not clearly bring more reports here, so reports say little about conditions."


def _against_constant(comparison: pd.DataFrame) -> Iterator[str]:
    error = on_common_types(comparison)[0].get("rating_rmse")
    if error is not None and "city_mean" in error and error[[error.index[0], "city_mean"]].notna().all():
        gain = 1 - error.iloc[0] / error["city_mean"]
        yield (
            f"On inspections that it had not seen, the model's error was {abs(gain):.0%} "
            f"{'below' if gain > 0 else 'above'} that of giving every area the city's average."
        )
