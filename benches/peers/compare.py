"""Drain a backlog with xmitq and with each peer in turns, and print the medians as a table."""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import TypeVar

import chart
import nats
import postgres
import rabbitmq
from broker import BenchError, drain

T = TypeVar("T")

XMITQ = Path(__file__).resolve().parents[2] / "target/release/xmitq"
SIZES = {"256 B": 256, "2 KiB": 2 << 10, "64 KiB": 64 << 10}


@dataclass
class Entrant:
    product: str
    setting: str
    # For each size, enough messages for several seconds.
    counts: tuple[int, int, int]
    measure: Callable[[int, int], tuple[float, str]]
    version: str = ""
    rates: dict[str, list[float]] = field(default_factory=dict)

    def name(self) -> str:
        return f"{self.product} {self.version}, {self.setting}"

    def median(self, size: str) -> float:
        return median_low(self.rates[size])


def run_xmitq(*args: str) -> str:
    done = subprocess.run([XMITQ, *args], capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(done.stderr)
    # Such as that TMPDIR is in memory, which would void the comparison.
    sys.stderr.writelines(it for it in done.stderr.splitlines(True) if it.startswith("warning"))
    return done.stdout


def drain_xmitq(size: int, count: int, *options: str) -> tuple[float, str]:
    report = run_xmitq("bench", "drain", "--json", f"--size={size}", f"--count={count}", *options)
    return json.loads(report)["messages_per_s"], run_xmitq("--version").split()[-1]


def drain_on_postgres(size: int, count: int) -> tuple[float, str]:
    with postgres.server() as (url, version):
        os.environ["XMITQ_BENCH_URL"] = url
        return drain_xmitq(size, count, "--postgres=XMITQ_BENCH_URL")[0], version


def entrants() -> list[Entrant]:
    many, synced_nats = (600_000, 400_000, 15_000), partial(nats.pair, synced=True)
    return [
        Entrant("xmitq", "synced, TLS", many, drain_xmitq),
        Entrant("xmitq on PostgreSQL", "synced", (200_000, 150_000, 5_000), drain_on_postgres),
        Entrant("NATS", "not synced", many, partial(drain, nats.pair)),
        Entrant("NATS", "synced", (6_000, 6_000, 3_000), partial(drain, synced_nats)),
        Entrant("RabbitMQ", "quorum", (60_000, 50_000, 5_000), partial(drain, rabbitmq.pair)),
    ]


def race(everyone: list[Entrant], runs: int, scale: float) -> None:
    for run in range(1, runs + 1):
        for index, (label, size) in enumerate(SIZES.items()):
            for entrant in everyone:
                count = max(1, round(entrant.counts[index] * scale))
                rate, entrant.version = entrant.measure(size, count)
                entrant.rates.setdefault(label, []).append(rate)
                print(f"run {run}, {label}: {entrant.name()}: {rate:,.0f}", file=sys.stderr)


def table(everyone: list[Entrant]) -> str:
    def spread(entrant: Entrant, size: str) -> str:
        rates = entrant.rates[size]
        return f"{entrant.median(size):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"

    embedded, shared, *peers = everyone
    rows = [["Messages a second", *SIZES], ["---"] * (1 + len(SIZES))]
    rows += [[it.name(), *(spread(it, size) for size in SIZES)] for it in everyone]
    for ours, peer in [*((embedded, peer) for peer in peers), (shared, peers[-1])]:
        ratios = (f"{ours.median(size) / peer.median(size):.2f}" for size in SIZES)
        rows.append([f"{ours.product} ÷ {peer.product}, {peer.setting}", *ratios])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--runs", type=int, default=5, help="turns for each (default: 5)")
    parser.add_argument("--scale", type=float, default=1, help="times the usual backlogs")
    args = parser.parse_args()
    if args.runs < 1 or not 0 < args.scale <= 100:
        parser.error("--runs must be at least 1, and --scale above 0 and at most 100")
    return args


def guarded(work: Callable[[], T]) -> T:
    # So that the servers are stopped, and their files removed, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return work()
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")


def main() -> None:
    other = "`benches/compare amqp` compares puts and gets through AMQP."
    parser = argparse.ArgumentParser("benches/compare", description=__doc__, epilog=other)
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the medians here too")
    args, everyone = arguments(parser), entrants()
    if args.chart and not args.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {args.chart.parent}")
    guarded(lambda: race(everyone, args.runs, args.scale))
    print(table(everyone))
    if args.chart:
        panels = {
            f"{size}: messages a second": {it.name(): it.median(size) for it in everyone}
            for size in SIZES
        }
        args.chart.write_text(chart.draw(panels))


if __name__ == "__main__":
    main()
