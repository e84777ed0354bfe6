"""Files to files, by `weir run`."""

from dataclasses import replace
from functools import partial

from ..events import COLUMNS, Events
from ..jobs import Job, tumbling
from ..measure import median_of
from ..peers import duckdb_on_files, flink_on_files
from ..report import megabytes, millions, row, table, times
from ..settings import Settings


def workloads(settings: Settings) -> None:
    """The six workloads beside Flink and DuckDB."""
    table("Files", "workload", "system", "events/s", "Weir's lead", "CPU s", "peak memory")
    for name in settings.workloads:
        job = Job.workload(name, Events(settings.events))
        costs = {"Weir": job.run(settings.runs)}
        for peer, run in {"Flink": flink_on_files, "DuckDB": duckdb_on_files}.items():
            if peer.lower() in settings.peers:
                costs[peer] = median_of(settings.peer_runs, partial(run, job))
        for system, cost in costs.items():
            lead = "" if system == "Weir" else times(cost.seconds / costs["Weir"].seconds)
            speed = millions(settings.events / cost.seconds)
            row(f"`{name}`", system, speed, lead, f"{cost.cpu_seconds:.1f}", megabytes(cost.peak_bytes))


ACCESS_LOG = """printf('%s - - [%s +0000] "%s %s HTTP/1.1" %d %d "-" "%s"',
    ip, strftime(epoch_ms(ts), '%d/%b/%Y:%H:%M:%S'), method, path, status, bytes, ua)"""
CSV = "concat_ws(',', " + ", ".join("""'"' || ua || '"'""" if name == "ua" else name for name in COLUMNS) + ")"


def formats(settings: Settings) -> None:
    """One job on JSON, CSV and an access log."""
    events = Events(settings.events // 2)
    json = Job.chain(
        events,
        f"select {tumbling(60)}, method, status, count(*) n, sum(bytes) sent from e group by all",
        "{type: window, key: [method, status], length: 1m, aggregates: {n: count(*), sent: sum(bytes)}}",
    )
    csv = replace(json, events=replace(events, line=CSV)).with_node(0, format="csv", columns=list(COLUMNS))
    log = replace(json, events=replace(events, line=ACCESS_LOG))
    log = log.with_node(0, format="access_log", fields={}, event_time="time")

    table("Formats", "format", "events/s", "bytes/s", "against JSON's bytes/s")
    speeds: list[float] = []
    for name, job in {"json": json, "csv": csv, "access_log": log}.items():
        seconds = job.run(settings.runs).seconds
        speeds.append(job.events.size() / seconds)
        row(f"`{name}`", millions(events.count / seconds), megabytes(speeds[-1]), times(speeds[-1] / speeds[0]))
