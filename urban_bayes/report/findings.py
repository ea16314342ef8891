"""What a fit found, in plain sentences."""

import pandas as pd

from urban_bayes.decisions.priorities import reliability
from urban_bayes.decisions.reporting import odds_ratios, under_reporting
from urban_bayes.evaluation.compare import headline
from urban_bayes.posterior.estimates import NO_RATINGS
from urban_bayes.posterior.fit import Fit

# Below this share of the variance between areas resolved, a list of the worst is mostly chance.
BLURRED = 0.25
MOST_TYPES = 5


def in_words(names: list[str], most: int = 5) -> str:
    """Join names as in a sentence.

    >>> in_words(["a", "b", "c"]), in_words(list("abcd"), most=2)
    ('a, b and c', 'a, b and 2 more')
    """
    names = names if len(names) <= most else [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def type_order(fit: Fit) -> list[str]:
    """Return the types with inspections first, and otherwise the most reported first."""
    totals = fit.training.data[["inspections", "reports"]].sum("area").to_pandas().assign(rated=fit.training.rated)
    return totals.sort_values(["rated", "reports"], ascending=False, kind="stable").index.tolist()


def findings(fit: Fit, worst: dict[str, pd.DataFrame], comparison: pd.DataFrame | None) -> list[str]:
    """Say where it is worst, who is not heard, and how sure that is. `worst` has each type's list."""
    training, resolved = fit.training, reliability(fit)
    bases = dict(zip(training.types, fit.bases(), strict=True))
    rated = [name for name in type_order(fit) if bases[name] == "inspections"]
    sentences = [] if rated else [NO_RATINGS]
    for name in (rated or type_order(fit))[:MOST_TYPES]:
        rows = worst[name]
        if resolved[name] < BLURRED:
            sentences.append(
                f"For {name}, the data cannot tell areas apart, so its list of the worst is mostly chance."
            )
            continue
        verb = "is most probably worst" if rated else "is reported most"
        sentences.append(
            f"{name} {verb} in {in_words(rows['name'].head(3).tolist())}. Of the "
            f"{len(rows)} areas listed, expect about "
            f"{rows['p_worst'].sum():.0f} to be truly among the {len(rows)} {'worst' if rated else 'most reported'}."
        )
    if "propensity" in fit.cells:
        sentences += _who_reports(fit)
    if borrowed := [name for name in type_order(fit) if bases[name] == "borrowed coefficients"]:
        sentences.append(
            f"Nobody inspects {in_words(borrowed, 3)}. Those ratings come from reports, corrected with coefficients "
            "borrowed from the inspected types, and are less sure."
        )
    if (missing := training.missing).any():
        sentences.append(
            f"Reports were not collected for {missing[training.reported].mean():.1%} of the "
            "areas, types and time. Those gaps "
            "count as unknown, and not as an absence of problems. They are listed under The data."
        )
    return sentences + ([] if comparison is None else _against_constant(comparison))


def _who_reports(fit: Fit) -> list[str]:
    ratios = odds_ratios(fit).query("type == 'pooled'").set_index("term")
    clear = ratios[(ratios["per_sd_lower"] > 1) | (ratios["per_sd_upper"] < 1)]
    sentences = [
        f"In the same condition, an area one standard deviation higher in “{term}” has {abs(row.per_sd - 1):.0%} "
        f"{'higher' if row.per_sd > 1 else 'lower'} odds of reporting (90% interval: "
        f"{row.per_sd_lower - 1:+.0%} to {row.per_sd_upper - 1:+.0%})."
        for term, row in clear.drop("rating", errors="ignore").iterrows()
    ]
    if not sentences and fit.training.covariates:
        sentences.append(f"The data show no clear effect of {in_words(fit.training.covariates, 8)} on who reports.")
    quiet = under_reporting(fit).query("p_under > 0.95")
    if len(quiet):
        sentences.append(
            f"Under-reporting is very likely in {len(quiet):,} of "
            f"{fit.training.inhabited.sum():,} areas, and strongest in "
            f"{in_words(quiet['name'].head(3).tolist())}, at about "
            f"{quiet['odds'].head(3).mean():.0%} of an average area's odds."
        )
    if ratios.loc["rating", "per_sd_upper"] >= 1:
        sentences.append(
            "Worse conditions do not clearly bring more reports here, so reports say little about conditions."
        )
    return sentences


def _against_constant(comparison: pd.DataFrame) -> list[str]:
    error = headline(comparison).get("rating_rmse")
    if error is None or "city_mean" not in error or error.isna().iloc[0]:
        return []
    gain = 1 - error.iloc[0] / error["city_mean"]
    return [
        f"On inspections that it had not seen, the model's error was {abs(gain):.0%} "
        f"{'below' if gain > 0 else 'above'} that of giving every area the city's average."
    ]
