"""Races the products, and prints the machine's limits and a table."""

from argparse import Namespace

from benchmarks import peaks, tables
from benchmarks.products.catalog import Product
from benchmarks.racing import THREADS, Pace, RaceError, pair, race
from benchmarks.workloads import BY_NAME

_PACE = Pace(rounds=1, bursts=3, burst_seconds=0.08, times_loading=False)
_UNITS = {"float32": "GFLOP/s", "float64": "GFLOP/s", "int8": "GOP/s", "memory": "GB/s"}


def _rate(limit: str, per_second: float) -> str:
    return f"{per_second / 1e9:,.{int(per_second < 99.95e9)}f} {_UNITS[limit]}"


def _against_limit(product: Product, seconds: float) -> list[str]:
    if not product.limit:
        return ["", "", ""]
    rate = product.work / seconds
    return [_rate(product.limit, rate), f"{rate / peaks.measured(product.limit, THREADS).rate:.0%}", product.limit]


def products(settings: Namespace) -> None:
    """single products and convolutions, and their share of the processor's peak or of the memory's bandwidth"""
    tables.heading("limit", f"on {THREADS} threads")
    for limit in _UNITS:
        if any(product.limit == limit for product in settings.products):
            peak = peaks.measured(limit, THREADS)
            tables.row(f"{limit} ({peak.instructions})" if peak.instructions else limit, _rate(limit, peak.rate))
    print()
    tables.heading("product", "shape", "ONNX Runtime", "pyort", "speed", "pyort's rate", "share", "of", "error")
    pace, failed = _PACE._replace(rounds=settings.rounds or _PACE.rounds), []
    for product in settings.products:
        names = product.operator.title, product.operator.shape
        try:
            theirs, ours = race(BY_NAME[product.name], pair(settings.config), pace)
        except RaceError as error:
            tables.row(*names, "", "", "**failed**", "", "", "", error)
            failed.append(product.name)
            continue
        times = (tables.duration(figures["run"]) for figures in (theirs, ours))
        speed = f"**{tables.speed(theirs['run'] / ours['run'])}**"
        tables.row(*names, *times, speed, *_against_limit(product, ours["run"]), tables.error(ours["error"]))
    if failed:
        raise RaceError(f"failed or wrong: {'; '.join(failed)}")
