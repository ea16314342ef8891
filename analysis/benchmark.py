"""Time every public function and command. python analysis/benchmark.py [PART ...] [--chicago DATA]

The parts are the sizes small, paper and large, and the side-by-side ratios schedule, stock, nuts, ingest and shortcuts.
Each measurement runs in a process of its own. "Cold" has an empty compilation cache. "Warm" is a second
process with JAX's cache on disk, and "again" a second fit in the same process.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
SIZES = ("small", "paper", "large")
RATIOS = ("schedule", "stock", "nuts", "ingest", "shortcuts")
PAPER_CITY = "import sys, urban_bayes as ub; ub.simulate_city(2000, size='paper')[0].save(sys.argv[1])"
FIRST_FIT = "import sys, urban_bayes as ub; ub.run_svi(ub.load_city(sys.argv[1]), epoch=sys.argv[2]).ratings()"


def measure(*arguments: object, cache: Path | None = None, quiet: bool = True) -> str:
    """Run Python, and return the whole process's seconds and peak memory."""
    environment = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}
    environment |= {"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {}
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=environment, stdout=subprocess.DEVNULL if quiet else None
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{arguments} failed")
    return (
        f"{time.perf_counter() - began:7.2f} s {usage.ru_maxrss / (1e9 if sys.platform == 'darwin' else 1e6):5.2f} GB"
    )


def one_size(size: str, folder: Path, skip: str) -> None:
    city, out = folder / "city.nc", folder / "out"
    print(f"\n{size}: functions", flush=True)
    print(f"{'all of them':<24}{measure(HERE / 'benchmarks/functions.py', size, folder, skip, quiet=False)}")
    print(f"{'run_svi + ratings, cold':<24}{measure('-c', FIRST_FIT, city, 'auto')}")
    print(f"{'the same, without drift':<24}{measure('-c', FIRST_FIT, city, 'none')}")
    commands = {"check": [city], "fit": [city, "--out", out], "report": [out], "compare": [city, "--out", out]}
    if size == "small":
        commands = {
            "--help": [],
            "demo": ["--out", out],
            "init": [folder / "files", "--out", folder / "city.toml"],
        } | commands
    print(f"{size}: commands, cold and warm", flush=True)
    for name, arguments in commands.items():
        if not re.fullmatch(skip, f"command {name}"):
            runs = 2 if name in ("demo", "fit", "compare") else 1  # the others compile nothing
            times = [
                measure("-m", "urban_bayes", name, *arguments, cache=folder / f"cache-{name}") for _ in range(runs)
            ]
            print(f"{name:<24}{'   '.join(times)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SIZES, *RATIOS])
    parser.add_argument("--chicago", help="the folder with Chicago's files, for the part nuts")
    parser.add_argument(
        "--skip", default="", help='a regular expression for what to leave out, such as "fit_gnn|command compare"'
    )
    args = parser.parse_args()
    for part in args.parts:
        with tempfile.TemporaryDirectory() as scratch:
            if part in SIZES:
                one_size(part, Path(scratch), args.skip)
            elif part == "ingest":
                measure(HERE / "benchmarks/ingest.py", "write", scratch)
                for way in ("ours", "pandas"):
                    print(
                        f"ingest, {way:<16}{measure(HERE / 'benchmarks/ingest.py', way, scratch, quiet=False)}",
                        flush=True,
                    )
            elif part == "shortcuts":
                measure("-c", PAPER_CITY, city := Path(scratch, "city.nc"))
                for name in ("nothing", "options", "basis", "reports", "cholesky"):
                    measure(HERE / "benchmarks/shortcuts.py", city, name, quiet=False)
            elif part == "nuts" and not args.chicago:
                print("nuts: skipped, since it needs --chicago")
            elif part in RATIOS:
                measure(HERE / "benchmarks/ratios.py", part, args.chicago, quiet=False)
            else:
                parser.error(f"unknown part {part}")
