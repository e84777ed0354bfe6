"""Times a reconciliation of a million keys a side, from Postgres against each kind of offline side."""

import os
import statistics
import time

import duckdb

from ..jobs import Document
from ..measure import BenchError
from ..report import megabytes, row, table
from ..servers import mariadb
from ..settings import Settings
from ..weir import Weir, server

CITIES = 1000
# One offline row in this many has another value.
SPOILED = 10_000
RANGE = {"from": "2026-01-01", "to": "2100-01-01"}
QUERY = "select city, window_start, orders, gmv from {} where window_start >= :from and window_start < :to"


def rows(numbers: str, time_of_n: str, spoil: bool) -> str:
    """The same rows in each dialect, in no useful order."""
    return (
        f"select concat('city-', n * 7919 % {CITIES}) as city, {time_of_n} as window_start, n % 97 as orders,"
        f" cast(n % 100000 * 0.01 + case when n % {SPOILED} = 0 then {int(spoil)} else 0 end as decimal(12, 2)) as gmv"
        f" from {numbers}"
    )


def measure(weir: Weir, name: str, offline: Document, keys: int, runs: int) -> None:
    realtime = {"connection": "postgres", "query": QUERY.format("realtime")}
    compare = {"orders": {}, "gmv": {"absolute": 0.01}}
    document = {"realtime": realtime, "offline": offline, "key": ["city", "window_start"], "compare": compare}
    weir.call("PUT", "/reconciliations/bench", document)
    seconds = []
    for _ in range(runs):
        start = time.monotonic()
        result = weir.call("POST", "/reconciliations/bench/run", RANGE)
        seconds.append(time.monotonic() - start)
        found = [result[count] for count in ("compared", "different", "missing", "extra")]
        if found != [keys, -(-keys // SPOILED), 0, 0]:
            raise BenchError(f"{name} gave {found}: {result['message']}")
    row(name, f"{statistics.median(seconds):.1f}", megabytes(weir.memory("VmHWM")))


def reconcile(settings: Settings) -> None:
    """A reconciliation of a million keys a side."""
    keys = settings.events // 10
    # The server starts in its own folder, which is where the files go.
    os.environ["WEIR_FILES_DIR"] = "."
    with server() as weir, mariadb() as warehouse:
        weir.call("PUT", "/connections/postgres", {"type": "postgres", "url": weir.database.url})
        weir.call("PUT", "/connections/mariadb", {"type": "mysql", "url": warehouse.url})
        numbers = f"generate_series(0::bigint, {keys - 1}) n"
        when = f"timestamptz '2026-01-01 00:00Z' + n / {CITIES} * interval '5 minutes'"
        for name, spoil in [("realtime", False), ("offline", True)]:
            weir.database.query(f"create table public.{name} as {rows(numbers, when, spoil)}")
        numbers = f"(select seq as n from seq_0_to_{keys - 1}) numbers"
        when = f"timestamp '2026-01-01 00:00:00' + interval (n div {CITIES} * 5) minute"
        warehouse.query(f"create table offline as {rows(numbers, when, True)}")
        when = f"timestamp '2026-01-01' + to_minutes(n // {CITIES} * 5)"
        files = {"Parquet": "offline.parquet", "CSV": "offline.csv", "JSON lines": "offline.json"}
        for file in files.values():
            duckdb.sql(f"copy ({rows(f'range({keys}) numbers(n)', when, True)}) to '{weir.folder / file}'")

        table(f"Reconciling {keys:,} keys a side, against Postgres", "offline side", "seconds", "server's peak so far")
        for name in ["Postgres", "MariaDB"]:
            measure(weir, name, {"connection": name.lower(), "query": QUERY.format("offline")}, keys, settings.runs)
        for name, file in files.items():
            measure(weir, name, {"file": file}, keys, settings.runs)
