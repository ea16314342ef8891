import subprocess
import sys
import warnings

import pandas as pd
import pytest
import toy

import urban_bayes as ub
from urban_bayes.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["urban-bayes", *map(str, arguments)])
        with warnings.catch_warnings(action="default", category=UserWarning), pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    return command


def test_the_demo_and_a_report_from_its_fit_alone(run, tmp_path):
    code, printed = run("demo", "--out", "out")
    assert code == 0
    assert all(words in printed for words in ("Coefficients", "Worst areas", "Checks", "kriging"))
    assert {"fit.nc", "coefficients.csv", "ratings.csv", "ratings.gpkg", "report.html"} <= {
        path.name for path in (tmp_path / "out").iterdir()
    }
    assert pd.read_csv(tmp_path / "out/coefficients.csv")["mean"].tolist() == pytest.approx(
        ub.load_fit("out/fit.nc").coefficients()["mean"].tolist(), abs=1e-5
    )
    assert run("report", "out/fit.nc", "--out", "again")[0] == 0
    assert "This city is simulated" in (tmp_path / "again/report.html").read_text(encoding="utf-8")


def test_fit_on_a_saved_city(run, simulated, fit):
    simulated[0].save("city.nc")
    assert run("fit", "city.nc", "--end", "2023-02-13")[0] == 0
    pd.testing.assert_frame_equal(ub.load_fit("results/fit.nc").ratings(), fit.ratings())
    assert run("fit", "city.nc", "--end", "2023-02-06", "--from", "results")[0] == 0
    assert ub.load_fit("results/fit.nc").history["step"].iloc[-1] < fit.history["step"].iloc[-1] / 3
    assert set(pd.read_csv("results/change.csv")["end"]) == {"2023-02-06"}
    code, printed = run("fit", "city.nc", "--end", "2023-02-13", "--max-steps", 50, "--out", "early")
    assert (code, "did not converge" in printed) == (3, True)


@pytest.mark.slow
def test_compare_with_someone_elses_predictions(run, simulated, fit):
    simulated[0].save("city.nc")
    ub.write_outputs(fit, "results")
    code, printed = run("compare", "city.nc", "--carried", "--predictions", "mine=results/ratings.csv")
    assert (code, "gnn_reports_only" in printed) == (0, True)
    assert (
        pd.read_csv("results/compare/comparison.csv")
        .query("model == 'mine' and metric == 'rating_rmse'")["difference"]
        .abs()
        .max()
        < 1e-4
    )


def test_init_then_check(run, tmp_path):
    toy.grid().to_file("areas.geojson")
    toy.events()[0].assign(type="[/bold]\x1b[2J").to_csv("311.csv", index=False)
    assert run("init", ".")[0] == 0
    code, printed = run("check", "city.toml", "--save", "city.nc")
    assert (code, "500 reports read, 500 kept" in printed, "[/bold]" in printed, "\x1b[2J" in printed) == (
        0,
        True,
        True,
        False,
    )
    assert len(ub.load_city("city.nc").reports) == 500
    assert "exists already" in run("init", ".")[1]


@pytest.mark.parametrize("command", ["check", "fit", "compare", "fetch", "report", "init"])
def test_bad_input_gets_one_line(run, command):
    code, printed = run(command, "missing.toml")
    assert (code, printed.count("\n")) == (1, 1)
    assert printed.startswith("Error: There is no")


def test_a_full_disk_gets_one_line_and_keeps_the_earlier_file(simulated, tmp_path):
    resource = pytest.importorskip("resource")
    simulated[0].save(tmp_path / "city.nc")
    (tmp_path / "copy.nc").write_text("earlier")
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (20_000, 20_000))"
    command = [
        sys.executable,
        "-c",
        f"{limit}; from urban_bayes.cli import main; main()",
        "check",
        "city.nc",
        "--save",
        "copy.nc",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), (tmp_path / "copy.nc").read_text()) == (1, 1, "earlier")


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 8 bytes")])
def test_memory_running_out_gets_one_line(run, monkeypatch, error):
    def load_city(*_):
        raise error

    monkeypatch.setattr(ub, "load_city", load_city, raising=False)
    code, printed = run("check", "city.toml")
    assert (code, printed.count("\n"), "Out of memory" in printed) == (1, 1, True)
