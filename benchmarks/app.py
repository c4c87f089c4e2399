"""Every kind of page of a country's result, in Chromium, while the app runs another audit.

    python benchmarks/app.py [--sellers 15000] [--keep FOLDER]
    python benchmarks/app.py --result DIR --prices FILE

The country is that of country.py. With --keep, its prices and result stay in FOLDER. A page's
time runs from the request until it has loaded, with all its charts drawn. Each is a first visit, and the
baseline is parsing result.json, as a page would have to with no index.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

COUNTRY = Path(__file__).with_name("country.py")
OTHER_SELLERS = 3_000
LOADED = """() => { const [n] = performance.getEntriesByType("navigation");
    return [n.responseEnd - n.requestStart, performance.now()]; }"""
PAINTED = """async () => {
    const shown = [...document.images].filter(image => image.offsetParent);
    await Promise.all(shown.map(image => Object.assign(image, {loading: "eager"}).decode()));
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
}"""
BASELINE = """
import sys, time, pathlib
from undercut.core.results.audit import AuditResult
began = time.perf_counter()
AuditResult.model_validate_json(pathlib.Path(sys.argv[1]).read_bytes())
print(time.perf_counter() - began)
"""


def write_country(path: Path, sellers: int) -> None:
    if not path.exists():
        subprocess.check_output([sys.executable, COUNTRY, "--sellers", str(sellers), "--write", path])


def audited_country(folder: Path, sellers: int) -> tuple[Path, Path]:
    prices, result = folder / f"prices-{sellers}.csv", folder / f"result-{sellers}"
    write_country(prices, sellers)
    if not (result / "result.json").exists():
        command = [sys.executable, "-m", "undercut", "audit", prices, "--out", result]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return result, prices


def progress(address: str) -> dict:
    return json.load(urlopen(f"{address}progress"))


def wait_until_idle(address: str) -> None:
    while progress(address)["busy"]:
        time.sleep(0.05)


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    """The app's address."""
    command = [sys.executable, "-m", "undercut", "serve", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def upload(root: str, section: str, files: list[Path]) -> str:
    """The address of a new case with these files."""
    address = urlopen(f"{root}{section}/", b"").url.removesuffix("data")
    for path in files:
        urlopen(Request(f"{address}files?name={path.name}", path.read_bytes(), method="PUT"))
    return address


def start_another_audit(root: str, prices: Path) -> str:
    address = upload(root, "audits", [prices])
    urlopen(f"{address}answers", b"then=run")
    while (state := progress(address))["busy"] and not any(
        2 <= done < total for _, done, total in state["stages"]
    ):
        time.sleep(0.5)
    return address


def addresses(answer: str) -> list[str]:
    tabs = re.findall(r'<a href="(\w+)">\w+ <span>([\d,]+)</span>', answer)
    counts = {name: int(number.replace(",", "")) for name, number in tabs if number != "0"}
    lists = ["pairs?q=station+12", "pairs?sort=-share_text&page=40", "pairs?result=Clear&sort=leader_name"]
    lists += ["firms?sort=name&page=30", "markets?q=town+1&sort=-sellers"]
    lists = [one for one in lists if one.split("?")[0] in counts]
    singles = [
        f"{name[:-1]}-{at}" for name, last in counts.items() for at in sorted({1, (last + 1) // 2, last})
    ]
    return ["", *counts, *lists, *singles, "method", "hand-over", "../"]


def measure(root: str, other_prices: Path) -> dict[str, tuple[float, float]]:
    """For each page, the seconds that the server took, and those until it was drawn."""
    from playwright.sync_api import sync_playwright

    urlopen(root).read()
    audit, began = f"{root}audits/1/", time.perf_counter()
    urlopen(audit).read()
    wait_until_idle(audit)
    print(f"Indexed once, with its prices, in {time.perf_counter() - began:.0f} s.")
    answer, times = urlopen(audit).read().decode(), {}
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page()
        page.goto(root)
        other = start_another_audit(root, other_prices)
        for address in addresses(answer):
            if not page.goto(audit + address).ok:
                sys.exit(f"{address}: failed.")
            page.evaluate(PAINTED)
            server, drawn = page.evaluate(LOADED)
            times[address or "the answer"] = server / 1000, drawn / 1000
            if re.match("(pair|market|product)-", address) and not page.locator(".prices .line").count():
                sys.exit(f"{address}: has no chart. Are these the result's prices?")
        if not progress(other)["busy"]:
            sys.exit("The other audit ended too soon, so these times do not count.")
        browser.close()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sellers", type=int, default=15_000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--result", type=Path, metavar="DIR", help="an existing result folder")
    parser.add_argument("--prices", type=Path, metavar="FILE", help="the file that it was made from")
    arguments = parser.parse_args()
    if bool(arguments.result) != bool(arguments.prices):
        parser.error("--result and --prices go together")
    with tempfile.TemporaryDirectory() as scratch:
        (kept := (arguments.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        given = arguments.result, arguments.prices
        result, prices = given if arguments.result else audited_country(kept, arguments.sellers)
        write_country(other := kept / f"prices-{OTHER_SELLERS}.csv", OTHER_SELLERS)
        baseline = float(subprocess.check_output([sys.executable, "-c", BASELINE, result / "result.json"]))
        folder = shutil.copytree(result, Path(scratch, "work", "country")).parent
        (folder / prices.name).symlink_to(prices.resolve())
        with serving(folder) as root:
            times = measure(root, other)
    for address, (served, drawn) in times.items():
        print(f"{address:<40} served in {served:.2f} s, drawn at {drawn:.2f} s")
    served, drawn = map(max, zip(*times.values(), strict=True))
    print(
        f"The slowest of {len(times)} pages: served in {served:.2f} s, drawn at {drawn:.2f} s, which is "
        f"{drawn / baseline:.2f} times the {baseline:.1f} s of parsing result.json."
    )


if __name__ == "__main__":
    main()
