"""The `urban-bayes` command. Nothing heavy is imported until a command needs it."""

import errno
import re
import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import urban_bayes as ub
from urban_bayes.errors import FetchError, InputError, require
from urban_bayes.interrupts import interruptible

app = typer.Typer(
    help="Estimate each neighbourhood's true condition, and who under-reports, from inspections and 311 reports.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Device = StrEnum("Device", ["auto", "cpu", "gpu"])
Variant = StrEnum("Variant", ["full", "ratings_only", "reports_only"])

Spec = Annotated[Path, typer.Argument(help="A TOML specification, or a city saved by check --save.", metavar="SPEC")]
Data = Annotated[
    Path | None, typer.Option(help="The folder with the specification's files. By default, its own.", metavar="DIR")
]
Out = Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same results on a CPU.")]
DeviceOption = Annotated[Device | None, typer.Option(help="By default, a GPU when JAX has one.")]
Worst = Annotated[
    int | None,
    typer.Option("--worst", min=1, help="The length of each priority list. By default 20, or a tenth of a small city."),
]
Start = Annotated[str | None, typer.Option(help="Use only the days from this date.", metavar="DATE")]
End = Annotated[str | None, typer.Option(help="Use only the days before this date.", metavar="DATE")]
RESULTS = Path("results")
# How XLA, DuckDB, the loader and the threads say that memory has run out.
OUT_OF_MEMORY = "(?i)resource.exhausted|out of memory|allocate memory|bad_alloc|failed to map segment|start new thread"


def _version(asked: bool) -> None:
    if asked:
        print(f"urban-bayes {ub.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(out: Out = RESULTS / "demo", seed: Seed = 0, device: DeviceOption = None) -> None:
    """Fit a simulated city, compare with the GNN, and write a report."""
    from urban_bayes.cli import actions, printing

    actions.check_folder(out)
    city, _ = ub.simulate_city(seed)
    printing.say(city)
    actions.fit_and_compare(city, None, {"seed": seed, "device": str(device or "auto")}, out, None)


@app.command()
def init(
    files: Annotated[list[Path], typer.Argument(help="The exports and the areas' polygons, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The specification to write.", metavar="FILE")] = Path("city.toml"),
    encoding: Annotated[str, typer.Option(help="That of the files that are not UTF-8, such as cp1252.")] = "utf-8",
) -> None:
    """Draft a specification from the files' headers."""
    from urban_bayes.cli.printing import say
    from urban_bayes.io.drafting import draft_spec
    from urban_bayes.io.files import atomic

    require(not out.exists(), f"{out} exists already. Choose another name with --out.")
    text = draft_spec(files, out.parent, encoding)
    with atomic(out) as scratch:
        scratch.write_text(text, encoding="utf-8")
    say(f"{text}\nWrote {out}. Settle each TODO in it, then run: urban-bayes check {out}")


@app.command()
def fetch(spec: Spec, data: Data = None) -> None:
    """Download a specification's files. Run it again to resume."""
    from urban_bayes.cli.printing import say

    statuses = ub.fetch_data(spec, data)["status"].value_counts()
    say(
        "Files: "
        + ", ".join(
            f"{count} {status.replace('yours', 'of your own, left alone')}" for status, count in statuses.items()
        )
    )


@app.command()
def check(
    spec: Spec,
    data: Data = None,
    save: Annotated[
        Path | None, typer.Option(help="Save the prepared city, for fit to read in place of SPEC.", metavar="FILE")
    ] = None,
) -> None:
    """Show what was read, what was left out and why, and what matched."""
    from urban_bayes.city.loading import is_saved_city
    from urban_bayes.city.overview import type_overview
    from urban_bayes.cli.printing import say, show
    from urban_bayes.errors import DataWarning, listing
    from urban_bayes.io.spec import data_folder, read_spec
    from urban_bayes.io.unwanted import unwanted_advice

    require(
        not (save and save.exists() and save.suffix != ".nc"),
        f"{save} exists and is not a .nc file, so it will not be replaced.",
    )
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the audit says the same
        city = ub.load_city(spec, data)
    if save:  # first, since a reader such as head may end the printing early
        city.save(save)
    say(city)
    types = type_overview(city)
    show("Types" if len(types) <= 30 else f"The 30 largest of {len(types)} types", types.head(30))
    say("\nAudit", "bold")
    for line in (*city.audit.lines(), f"Islands: {listing(city.islands, 20)}."):
        say(f"- {line}")
    for name, scale in city.scales().items():
        say(f"- {name} has {scale.family} scores.")
    for line in () if is_saved_city(spec) else unwanted_advice(read_spec(spec), data_folder(spec, data)):
        say(f"- {line}", "yellow")
    if save:
        say(f"\nWrote {save}")


@app.command()
def fit(
    spec: Spec,
    data: Data = None,
    out: Out = RESULTS,
    start: Start = None,
    end: End = None,
    seed: Seed = 0,
    variant: Annotated[Variant | None, typer.Option(help="Use both kinds of data, or only one.")] = None,
    max_steps: Annotated[int | None, typer.Option(min=1, help="Give up after this many steps.")] = None,
    earlier: Annotated[
        Path | None,
        typer.Option("--from", help="Go on from an earlier fit of this city, which is quicker.", metavar="FIT"),
    ] = None,
    worst: Worst = None,
    device: DeviceOption = None,
) -> None:
    """Fit a city, and write the tables and a report. Exit with 3 if the fit did not converge."""
    from urban_bayes.cli import actions

    actions.check_folder(out)
    given = {
        "seed": seed,
        "variant": variant and str(variant),
        "max_steps": max_steps,
        "device": device and str(device),
    }
    start_from = actions.open_posterior(earlier) if earlier else None
    city, settings = actions.city_and_settings(spec, data, start, end, **given)
    actions.finish(ub.run_svi(city, start_from=start_from, **settings), out, worst)


@app.command()
def compare(
    spec: Spec,
    data: Data = None,
    out: Out = RESULTS / "compare",
    split: Annotated[
        str | None, typer.Option(help="The first test day. By default the last quarter is the test.", metavar="DATE")
    ] = None,
    start: Start = None,
    end: End = None,
    predictions: Annotated[
        list[str] | None,
        typer.Option(help="A table of area_id, type and mean, or a saved fit. Repeatable.", metavar="NAME=FILE"),
    ] = None,
    carried: Annotated[bool, typer.Option("--carried", help="Score on the paper's carried ratings.")] = False,
    seed: Seed = 0,
    worst: Worst = None,
    device: DeviceOption = None,
) -> None:
    """Score the posterior, the GNN and the baselines on held-out data."""
    from urban_bayes.cli import actions

    actions.check_folder(out)
    city, settings = actions.city_and_settings(spec, data, start, end, seed=seed, device=device and str(device))
    actions.fit_and_compare(
        city,
        split,
        settings,
        out,
        worst,
        others=predictions or (),
        variants=True,
        scoring="carried" if carried else "inspections",
    )


@app.command()
def report(
    fit: Annotated[Path, typer.Argument(help="A saved fit.nc, or the folder that holds it.", metavar="FIT")],
    out: Annotated[
        Path | None, typer.Option(help="A folder, or an .html file. By default, beside the fit.", metavar="DIR")
    ] = None,
    worst: Worst = None,
) -> None:
    """Write report.html from a saved fit alone."""
    from urban_bayes.cli.actions import open_posterior
    from urban_bayes.cli.printing import show_files

    folder = out or (fit if fit.is_dir() else fit.parent)
    target = out if out and out.suffix == ".html" else folder / "report.html"
    ub.write_report(open_posterior(fit), target, k=worst)
    show_files([target])


def main() -> None:
    """Run the command, with a message in place of a traceback for anything that the user can mend."""

    def show_warning(message: Any, *_: Any, **__: Any) -> None:
        from urban_bayes.cli.printing import say

        if str(message) not in warned:
            warned.add(str(message))
            say(f"Warning: {message}", "yellow", error=True)

    warned: set[str] = set()
    warnings.showwarning = show_warning
    try:
        with interruptible():
            app()
    except KeyboardInterrupt:
        _fail("Stopped.", 130)
    except (InputError, FetchError) as error:
        _fail(f"Error: {error}")
    except Exception as error:
        if isinstance(error, MemoryError) or re.search(OUT_OF_MEMORY, str(error)):
            _fail("Error: Out of memory. Close other programs, or use fewer types (min_frequency) or a shorter window.")
        if not isinstance(error, OSError):
            raise
        full = error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
        _fail(
            f"Error: No room to write ({error.strerror}). Earlier files are unchanged." if full else f"Error: {error}"
        )


def _fail(message: str, code: int = 1) -> NoReturn:
    from urban_bayes.cli.printing import say

    say(message, "red", error=True)
    sys.exit(code)
