"""The auction queries as Flink SQL scripts. Flink discards its results, and Weir writes its own to /dev/null."""

import statistics
from functools import partial
from pathlib import Path

from .. import flink
from ..auctions import QUERIES, Auctions, check
from ..measure import Cost, median_of, scratch, whole_process
from ..places import WEIR
from ..report import megabytes, row, table, times
from ..settings import Settings

#: Flink has no frame over changing rows.
REFUSED_BY_FLINK = {"q6"}
#: As often as Flink takes them.
CHECKPOINTS = "set 'execution.checkpointing.interval' = '10s';"
#: Those with an aggregate or a join that mini-batches may speed up. Flink's better time counts.
MAY_BATCH = {"q3", "q4", "q7", "q9", "q15", "q16", "q17", "q18", "q19", "q20"}


def on_weir(script: Path, *options: str | Path) -> Cost:
    with scratch() as folder:
        return whole_process([WEIR, "run", script, "--checkpoint-dir", folder, *options], discard=True)[0]


def on_flink(events: Auctions, name: str, runs: int) -> Cost:
    script = f"{events.tables()} create table discarded with ('connector' = 'blackhole') as {QUERIES[name]}"
    choices = [[], flink.MINI_BATCHES] if name in MAY_BATCH else [[]]
    costs = (median_of(runs, partial(flink.run, script, settings, heap="10g")) for settings in choices)
    return min(costs, key=lambda cost: cost.seconds)


def queries(settings: Settings) -> None:
    """The 19 auction queries on half of --events, beside Flink."""
    events, leads = Auctions(settings.events // 2), []
    table("Auctions", "query", "Weir, s", "CPU s", "peak memory", "Flink, s", "Weir's lead")
    answers = events.load()
    for name in settings.queries:
        with scratch() as folder:
            script = folder / f"{name}.sql"
            script.write_text(f"{CHECKPOINTS} {events.tables()}\n{QUERIES[name]};\n")
            on_weir(script, "--out", folder)
            check(answers, QUERIES[name], folder / "result.jsonl")
            (folder / "result.jsonl").unlink()
            events.warm()
            ours, peer = median_of(settings.runs, partial(on_weir, script)), ["", ""]
        if "flink" in settings.peers and name not in REFUSED_BY_FLINK:
            theirs = on_flink(events, name, settings.peer_runs)
            leads.append(theirs.seconds / ours.seconds)
            peer = [f"{theirs.seconds:.1f}", times(leads[-1])]
        row(name, f"{ours.seconds:.2f}", f"{ours.cpu_seconds:.1f}", megabytes(ours.peak_bytes), *peer)
    if leads:
        row("geometric mean", "", "", "", "", times(statistics.geometric_mean(leads)))
