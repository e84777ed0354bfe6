"""A sink mapping against the plain way: batches of 500 upserts, prepared beforehand, on one connection."""

import json
import statistics
import time

from ..jobs import Document
from ..measure import BenchError, wait_for
from ..report import row, table, times
from ..servers import Database, mariadb, postgres
from ..settings import Settings
from ..weir import Weir, server

Row = tuple[int, str, int]
ON_CONFLICT = {
    "postgres": "on conflict (id) do update set city = excluded.city, total = excluded.total",
    "mysql": "on duplicate key update city = values(city), total = values(total)",
}


def rates_table(title: str) -> None:
    table(title, "into", "plain batches, rows/s", "Weir, rows/s", "Weir's lead")


def rates_row(name: str, count: int, runs: list[tuple[float, float]]) -> None:
    """Each run has the seconds that a plain client and Weir took for `count` rows."""
    theirs, ours = (count / statistics.median(seconds) for seconds in zip(*runs, strict=True))
    row(name, f"{theirs:,.0f}", f"{ours:,.0f}", times(ours / theirs))


def deliver(weir: Weir, name: str, count: int, mapping: Document) -> float:
    """The seconds that a new mapping takes for `count` records."""
    path, start = f"/sink-mappings/{name}", time.perf_counter()
    weir.call("PUT", path, mapping)
    wait_for("delivery", lambda: weir.call("GET", path)["delivery"]["delivered"] >= count, every=0.05)
    seconds = time.perf_counter() - start
    weir.call("DELETE", path)
    return seconds


def new_table(target: Database) -> str:
    name = f"totals_{time.monotonic_ns()}"
    target.query(f"create table {name} (id bigint primary key, city varchar(40), total bigint)")
    return name


def check(target: Database, name: str, rows: list[Row]) -> None:
    final = {key: total for key, _, total in rows}
    found = target.query(f"select count(*), sum(total) from {name}")
    if found != f"{len(final)}\t{sum(final.values())}":
        raise BenchError(f"the table's count and sum are wrong: {found}")


def plain(target: Database, rows: list[Row]) -> float:
    name = new_table(target)
    values = (", ".join(map(str, rows[at : at + 500])) for at in range(0, len(rows), 500))
    script = "".join(f"insert into {name} values {batch} {ON_CONFLICT[target.kind]};\n" for batch in values)
    start = time.perf_counter()
    target.query(script)
    seconds = time.perf_counter() - start
    check(target, name, rows)
    return seconds


def mapped(weir: Weir, target: Database, rows: list[Row]) -> float:
    name = new_table(target)
    to = {"connection": target.kind, "table": name}
    seconds = deliver(weir, name, len(rows), {"from": {"stream": "keyed"}, "to": to, "key": ["id"]})
    check(target, name, rows)
    return seconds


def upserts(settings: Settings) -> None:
    """Upserts into Postgres and MariaDB: each key is inserted, and later updated."""
    count = settings.events // 10
    rows = [(i % (count // 2), f"city-{i % 300}", i) for i in range(count)]
    nodes = [
        {"id": "in", "type": "source", "stream": "rows", "fields": {"id": "int", "city": "string", "total": "int"}},
        {"id": "out", "type": "output", "input": "in", "stream": "keyed", "key": ["id"]},
    ]
    rates_table("Upserts")
    with server() as weir:
        weir.call("PUT", "/streams/keyed", {"partitions": 2})
        weir.append("rows", (json.dumps({"id": key, "city": city, "total": total}) for key, city, total in rows))
        weir.deploy({"nodes": nodes}, "keyed")
        wait_for("the keyed stream", lambda: weir.length("keyed") >= count)
        weir.stop("keyed")
        for name, start in {"Postgres": postgres, "MariaDB": mariadb}.items():
            with start() as target:
                weir.call("PUT", f"/connections/{target.kind}", {"type": target.kind, "url": target.url})
                runs = [(plain(target, rows), mapped(weir, target, rows)) for _ in range(settings.runs)]
            rates_row(name, count, runs)
