"""Every feature through every interface that it has, as a Markdown table.

    python benchmarks/features.py [ROW...] [--data FOLDER] [--only command|python|app]

A ROW is a part of a row's name, such as `watch` or `Merseburg`. FOLDER holds the public files, and without
it their rows are left out. Times are wall times, with the default reports.

- Command line: a new process, so it includes starting up.
- Python: a call in a process that has loaded the libraries and kernels.
- App: from uploading the files to the page that has the answer, in a server that is running already.

The baseline is a new process that reads the same files with polars. For `verify` and `pages` it parses
result.json instead. For a study, it is a plain compiled Q-learning loop over as many rounds, and for a trial
a plain Python loop over a simulated year. The first audit's baseline is the same audit again.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import urlencode, urljoin
from urllib.request import urlopen

import numpy as np
import polars as pl
from app import addresses, serving, upload, wait_until_idle
from catalogue import write_catalogue
from country import write_country
from learner import plain_run
from matching import catalogues
from numba.core.event import install_recorder
from repricers import MARKET, true_prices
from trial import draw_design

import undercut
from undercut.agents.qlearning.settings import QSettings
from undercut.core.seeds import stream
from undercut.markets.market import make_market
from undercut.scoreboard.worlds.real import GROCERS, NEW_SOUTH_WALES

INTERFACES = ("command", "python", "app")
COMMANDS = {"match": "match", "watch": "watch", "trial": "trial", "study": "lab run"}
FUNCTIONS = {"match": "match_products", "watch": "watch_prices", "trial": "run_trial", "study": "run_study"}
READ = """import sys, polars as pl
other = {"parquet": pl.read_parquet, "xlsx": pl.read_excel}
for name in sys.argv[1:]:
    pl.read_csv(name, ignore_errors=True) if name.endswith(".csv") else other[name.split(".")[-1]](name)"""
PARSE = "import json, sys; json.load(open(sys.argv[1], 'rb'))"
PENNY = """class Penny:
    def __init__(self, market, rng):
        self.market = market

    def price(self, observation):
        return round(max(1.35 * self.market.cost, min(observation.rival_prices or [60]) - 0.01), 2)"""


def write_sales(path: Path, markets: int) -> None:
    """Two years of three sellers' daily prices, costs and sales."""
    rng, shape = np.random.default_rng(markets), (markets, 3, 730)
    costs = 40 * np.exp(rng.normal(0, 0.005, (markets, 1, 730)).cumsum(axis=2)) * np.ones(shape)
    prices = (1.5 * costs * np.exp(rng.normal(0, 0.04, shape))).round(2)
    sold = rng.poisson(500 * (prices / prices.mean(axis=1, keepdims=True)) ** -4)
    market, seller, day = np.indices(shape).reshape(3, -1)
    keys = {"time": np.datetime64("2024-01-01") + day, "market": market, "seller": 3 * market + seller}
    values = {"price": prices.ravel(), "cost": costs.round(2).ravel(), "quantity": sold.ravel()}
    pl.DataFrame(keys | values).write_csv(path)


def write_names(path: Path, names: int) -> None:
    catalogues(names, np.random.default_rng(1)).drop("truth").with_columns(time=1).write_csv(path)


@dataclass(frozen=True)
class Row:
    feature: str
    name: str
    source: Callable[[Path], object] | tuple[str, ...] | str
    """A writer of prices, files in the data folder, or a study or an algorithm."""
    options: dict = field(default_factory=dict)
    then: tuple[str, ...] = ()
    """The features that are timed on its result."""


FEW, MANY = (partial(write_country, sellers=sellers) for sellers in (12, 150))
SHOPS = partial(write_catalogue, firms=4, products=300, days=365)
LEVELS = {"reference": "2024-01-01..2024-12-31", "peers": True}
MERSEBURG = ("merseburg/prices.parquet",), {"price": "e5", "timezone": "Europe/Berlin"}
BRISBANE = {"sellers": Path("brisbane/stations.csv"), "independent": "Independent", "radius": 3}
BRAZIL = {"time": "Analysis_Date", "seller": "State", "market": "State", "price": "Mean_Price"}
BRAZIL |= {"cost": "Mean_Dist_Price", "reference": "2005-01-01..2009-12-31", "peers": True}
ON_A_RESULT = ("verify", "replay", "pages")
ROWS = (
    Row("audit", "12 stations", FEW, then=("first audit", *ON_A_RESULT)),
    Row("audit", "150 stations", MANY),
    Row("audit", "Merseburg's E5", *MERSEBURG),
    Row("audit", "New South Wales", NEW_SOUTH_WALES.prices, dict(NEW_SOUTH_WALES.reading), ON_A_RESULT),
    Row("levels", "3 markets with sales", partial(write_sales, markets=3), LEVELS),
    Row("levels", "20 markets with sales", partial(write_sales, markets=20), LEVELS),
    Row("levels", "Brazil's states", ("brazil/states_weekly.csv",), BRAZIL),
    Row("exhibits", "12 stations", FEW, {"event": "2026-02-15", "report": "html,pdf,xlsx"}),
    Row("exhibits", "Brisbane", ("brisbane/prices.parquet",), BRISBANE | {"event": "2025-06-01"}),
    Row("match", "500 names a shop", partial(write_names, names=500)),
    Row("match", "10,000 names a shop", partial(write_names, names=10_000)),
    Row("match", "Canadian grocers", GROCERS.prices, dict(GROCERS.reading)),
    Row("watch", "12 stations", FEW),
    Row("watch", "4 shops, 300 products", SHOPS),
    Row("trial", "2 blocks", "penny.py:Penny", MARKET | {"blocks": 2}),
    Row("trial", "default", "penny.py:Penny", MARKET),
    Row("study", "partners, 4 blocks", "partners", {"blocks": 4}),
    Row("study", "calvano, 200 blocks", "calvano", {"blocks": 200}),
)


def seconds(work: Callable[..., object], *arguments: object, **keywords: object) -> float:
    began = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - began


def process(*arguments: object, **variables: str) -> float:
    command = [sys.executable, *map(str, arguments)]
    return seconds(subprocess.run, command, check=True, capture_output=True, env=os.environ | variables)


def fresh(name: str = "out") -> Path:
    return Path(tempfile.mkdtemp(dir="."), name).resolve()


@dataclass
class Job:
    """A row with its files at hand. Each method that is named after an interface returns seconds."""

    feature: str
    sources: list
    options: dict
    root: str
    """The app's address."""
    result: Path | None = None
    case: str = ""

    def python(self) -> float:
        """A call that had to compile is timed again, and so is a short one that had to import."""
        function = getattr(undercut, FUNCTIONS.get(self.feature, "audit_prices"))
        source, modules = self.sources if self.sources[1:] else self.sources[0], len(sys.modules)
        with install_recorder("numba:compile") as compiled:
            if self.feature in ON_A_RESULT:
                taken = seconds(undercut.verify_chain, self.result, replay=self._replayed() or None)
            else:
                taken = seconds(function, source, out=self._out(), **self.options)
        return self.python() if compiled.buffer or (len(sys.modules) > modules and taken < 4) else taken

    def command(self, **variables: str) -> float:
        if self.feature in ON_A_RESULT:
            replay = ["--replay", *self._replayed()] if self._replayed() else []
            return process("-m", "undercut", "verify", self.result, *replay)
        words = [*COMMANDS.get(self.feature, "audit").split(), *self.sources, "--out", self._out()]
        if self.feature == "trial":
            config = fresh("trial.toml")
            config.write_text("".join(f"{key} = {value}\n" for key, value in self.options.items()))
            return process("-m", "undercut", *words, "--config", config)
        for key, value in self.options.items():
            words += [f"--{key.replace('_', '-')}", *[value] * (value is not True)]
        return process("-m", "undercut", *words, **variables)

    def app(self) -> float:
        if self.feature == "pages":
            return max(seconds(visit, urljoin(self.case, page)) for page in addresses(visit(self.case)))
        if self.feature in ON_A_RESULT:
            bundle = fresh("audit.zip")
            bundle.write_bytes(urlopen(f"{self.case}zip", b"sources=1" * bool(self._replayed())).read())
            return seconds(lambda: settle(upload(self.root, "verify", [bundle]), "", "Not proved"))
        return seconds(self._run_in_app)

    def baseline(self) -> float:
        if self.feature == "study":
            played = json.loads((self.result / "result.json").read_bytes())["market_periods"]
            run = partial(plain_run, make_market(grid_points=15, grid_margin=0.1), QSettings(), 0)
            return played / run() * seconds(run)
        if self.feature == "trial":
            return seconds(true_prices, replace(draw_design(stream(0, 0, "design")), firms=2), stream(0))
        stored = self.feature in ("verify", "pages")
        script = (PARSE, self.result / "result.json") if stored else (READ, *self.sources)
        return min(process("-c", *script) for _ in range(2))

    def _out(self) -> Path:
        self.result = fresh("matches.csv" if self.feature == "match" else "out")
        return self.result

    def _replayed(self) -> list[Path]:
        return self.sources if self.feature == "replay" else []

    def _run_in_app(self) -> None:
        answers = {key: value for key, value in self.options.items() if not isinstance(value, Path)}
        files = [*self.sources, *(self.options[key] for key in self.options.keys() - answers)]
        self.case = upload(self.root, "watches" if self.feature == "watch" else "audits", files)
        form = [("shown", key) for key in answers]
        for key, value in answers.items():
            form += zip((key, f"{key}-2"), str(value).split(".."), strict=False)
        urlopen(f"{self.case}answers", urlencode(form).encode())
        settle(self.case, "data")
        if self.feature == "match":
            settle(self.case, "matches", "proposal")
        else:
            urlopen(f"{self.case}answers", b"then=run")
            settle(self.case, "", "report.pdf")


def visit(address: str) -> str:
    """A page and its charts."""
    page = urlopen(address).read().decode()
    for chart in re.findall(r'src="(charts/\w+/full.svg)"', page):
        urlopen(urljoin(address, chart)).read()
    return page


def settle(case: str, page: str, expected: str = "") -> None:
    while "data-progress" in (text := visit(case + page)):
        wait_until_idle(case)
    if expected not in text:
        sys.exit(f"The app stopped short: {' '.join(re.sub('<[^>]*>', ' ', text).split())[:1000]}")


def line(row: Row, feature: str, baseline: float, times: dict[str, float], size: str = "") -> str:
    shown = {one: f"{taken:.2f} s, {taken / baseline:.1f}×" for one, taken in times.items()}
    cells = [shown.get(one, "") for one in INTERFACES]
    return f"| {' | '.join([feature, row.name, f'{baseline:.2f} s', *cells, size])} |"


def measure(row: Row, features: list[str], interfaces: list[str], data: Path, root: str) -> Iterator[str]:
    if callable(row.source):
        row.source(path := fresh("prices.csv"))
        sources = [path]
    else:
        sources = [row.source] if isinstance(row.source, str) else [data / name for name in row.source]
    options = {key: data / value if isinstance(value, Path) else value for key, value in row.options.items()}
    job = Job(row.feature, sources, options, root)
    # Python goes first, since it compiles the kernels.
    ordered = [one for one in ("python", "command", "app") if one in interfaces or one == "python"]
    for feature in dict.fromkeys([row.feature, *features]):
        job.feature, size = feature, ""
        if feature == "first audit":
            cache = {"NUMBA_CACHE_DIR": str(fresh())}
            first, warm = job.command(**cache), job.command(**cache)
            yield line(row, feature, warm, {"command": first})
            continue
        has = {"pages": ["app"], "trial": INTERFACES[:2], "study": INTERFACES[:2]}.get(feature, INTERFACES)
        times = {one: getattr(job, one)() for one in ordered if one in has}
        if feature == row.feature and job.result.is_dir():
            size = f"{(job.result / 'result.json').stat().st_size / 1e6:.2f} MB"
        if feature in features:
            yield line(row, feature, job.baseline(), times, size)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Bytecode is kept there, as an installation keeps it, even if the environment forbids writing any."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
            os.environ["PYTHONPYCACHEPREFIX"] = folder
        yield Path(folder)
        os.chdir(tempfile.gettempdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", default=[""], metavar="ROW")
    parser.add_argument("--data", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument("--only", choices=INTERFACES, action="append", help="besides Python")
    asked = parser.parse_args()
    print("| feature | input | baseline | command line | Python | app | result.json |\n" + "| --- " * 7 + "|")
    with scratch_folder() as folder, serving(folder / "app") as root:
        Path("penny.py").write_text(PENNY)
        for row in ROWS:
            named = {one: f"{one} {row.name}".lower() for one in (row.feature, *row.then)}
            features = [one for one in named if any(part.lower() in named[one] for part in asked.rows)]
            if features and (asked.data or not isinstance(row.source, tuple)):
                for text in measure(row, features, asked.only or INTERFACES, asked.data, root):
                    print(text, flush=True)


if __name__ == "__main__":
    main()
