"""Mappings into stores without SQL transactions, against a plain client's batches, prepared beforehand."""

import base64
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol
from urllib.request import Request, urlopen

from ..events import database
from ..jobs import Document
from ..measure import BenchError, finish
from ..servers import PASSWORD, serve
from ..settings import Settings
from ..weir import Weir, server
from .delivery import deliver, rates_row, rates_table

BATCH = 10_000


class Store(Protocol):
    def connection(self) -> Document: ...

    def place(self, name: str) -> Document:
        """Makes a place for rows, and gives it as a mapping's `to`."""

    def prepare(self, name: str, rows: list[Document]) -> str:
        """The body of one batch."""

    def send(self, body: str) -> str: ...

    def count(self, name: str) -> int: ...


def post(url: str, body: str, **headers: str) -> str:
    with urlopen(Request(url, body.encode(), {"Content-Type": "application/json", **headers})) as answer:
        return str(answer.read().decode())


@dataclass(frozen=True)
class ClickHouse:
    port: int

    def connection(self) -> Document:
        return {"type": "clickhouse", "url": f"http://weir:{PASSWORD}@127.0.0.1:{self.port}/default"}

    def place(self, name: str) -> Document:
        self.send(f"create table {name} (id Int64, city String, total Int64) engine ReplacingMergeTree order by id")
        return {"table": name, "flush_every": "100ms"}

    def prepare(self, name: str, rows: list[Document]) -> str:
        return f"insert into {name} format JSONEachRow\n" + "\n".join(map(json.dumps, rows))

    def send(self, body: str) -> str:
        login = base64.b64encode(f"weir:{PASSWORD}".encode()).decode()
        return post(f"http://127.0.0.1:{self.port}/", body, Authorization=f"Basic {login}")

    def count(self, name: str) -> int:
        return int(self.send(f"select count() from {name} final"))


@dataclass(frozen=True)
class OpenSearch:
    port: int

    def connection(self) -> Document:
        return {"type": "elasticsearch", "url": f"http://127.0.0.1:{self.port}"}

    def place(self, name: str) -> Document:
        fields = {"id": {"type": "long"}, "city": {"type": "keyword"}, "total": {"type": "long"}}
        body = json.dumps({"mappings": {"properties": fields}}).encode()
        url = f"http://127.0.0.1:{self.port}/{name}"
        urlopen(Request(url, body, {"Content-Type": "application/json"}, method="PUT")).close()
        return {"index": name}

    def prepare(self, name: str, rows: list[Document]) -> str:
        lines = (line for it in rows for line in ({"index": {"_index": name, "_id": it["id"]}}, it))
        return "".join(f"{json.dumps(line)}\n" for line in lines)

    def send(self, body: str) -> str:
        return post(f"http://127.0.0.1:{self.port}/_bulk", body)

    def count(self, name: str) -> int:
        post(f"http://127.0.0.1:{self.port}/{name}/_refresh", "")
        return int(json.loads(post(f"http://127.0.0.1:{self.port}/{name}/_count", "{}"))["count"])


@dataclass(frozen=True)
class Redis:
    port: int

    def connection(self) -> Document:
        return {"type": "redis", "url": f"redis://127.0.0.1:{self.port}"}

    def place(self, name: str) -> Document:
        return {"key": name, "type": "sorted_set", "score": "total"}

    def prepare(self, name: str, rows: list[Document]) -> str:
        return "".join(f"zadd {name} {it['total']} {it['id']}\r\n" for it in rows)

    def send(self, body: str) -> str:
        return finish(["redis-cli", "-p", str(self.port), "--pipe"], body).stdout

    def count(self, name: str) -> int:
        return int(finish(["redis-cli", "-p", str(self.port), "zcard", name]).stdout)


@contextmanager
def started(name: str) -> Iterator[Store]:
    script, store = STORES[name]
    with serve(script) as (port, _):
        yield store(port)


STORES: dict[str, tuple[str, type[ClickHouse | OpenSearch | Redis]]] = {
    "ClickHouse": ("clickhouse", ClickHouse),
    "OpenSearch": ("opensearch", OpenSearch),
    "a sorted set in Redis": ("redis", Redis),
}


def plain(store: Store, name: str, rows: list[Document]) -> float:
    store.place(name)
    bodies = [store.prepare(name, rows[at : at + BATCH]) for at in range(0, len(rows), BATCH)]
    start = time.perf_counter()
    for body in bodies:
        store.send(body)
    return time.perf_counter() - start


def into_store(weir: Weir, store: Store, rows: list[Document]) -> tuple[float, float]:
    """The seconds of a plain client, and of a mapping."""
    theirs, ours = f"plain_{time.monotonic_ns()}", f"mapped_{time.monotonic_ns()}"
    to = {"connection": store.connection()["type"], **store.place(ours)}
    mapping: Document = {"from": {"stream": "rows"}, "to": to, "key": ["id"]}
    seconds = plain(store, theirs, rows), deliver(weir, ours, len(rows), mapping)
    if (counts := [store.count(theirs), store.count(ours)]) != [len(rows)] * 2:
        raise BenchError(f"of {len(rows)} rows, the plain client and Weir left {counts}")
    return seconds


def into_parquet(weir: Weir, rows: list[Document]) -> tuple[float, float]:
    """DuckDB is the plain client. It reads the rows from a file of JSON."""
    name, lake = f"files_{time.monotonic_ns()}", weir.folder / "lake"
    (lake / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    connection, start = database(), time.perf_counter()
    connection.execute(f"copy (from '{lake}/rows.jsonl') to '{lake}/{name}.parquet'")
    theirs = time.perf_counter() - start
    to = {"connection": "lake", "folder": name, "flush_every": "100ms"}
    ours = deliver(weir, name, len(rows), {"from": {"stream": "rows"}, "to": to})
    if (count := connection.execute(f"select count(*) from '{lake}/{name}/*.parquet'").fetchone()) != (len(rows),):
        raise BenchError(f"of {len(rows)} rows, Weir left {count}")
    return theirs, ours


def targets(settings: Settings) -> None:
    """Rows into ClickHouse, OpenSearch, a sorted set and Parquet files."""
    rows: list[Document] = [{"id": i, "city": f"city-{i % 300}", "total": i} for i in range(settings.events // 20)]
    rates_table("Other targets")
    with server(options=["--files-dir=."]) as weir:
        weir.append("rows", map(json.dumps, rows))
        for name in STORES:
            with started(name) as store:
                weir.call("PUT", f"/connections/{store.connection()['type']}", store.connection())
                rates_row(name, len(rows), [into_store(weir, store, rows) for _ in range(settings.runs)])
        (weir.folder / "lake").mkdir()
        weir.call("PUT", "/connections/lake", {"type": "folder", "path": "lake"})
        rates_row("Parquet files", len(rows), [into_parquet(weir, rows) for _ in range(settings.runs)])
