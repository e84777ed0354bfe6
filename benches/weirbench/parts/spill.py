"""A join and an aggregate whose state is ten times the memory."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from .. import flink
from ..cap import MEMORY, Cap
from ..events import Events, json_object
from ..jobs import Job
from ..measure import BenchError, Command, Cost, by_own_clock, median_of, scratch
from ..places import WEIR
from ..report import megabytes, millions, row, table, times
from ..settings import Settings

#: What Weir gives to state and to its cache of blocks under the cap.
STATE_MEMORY = "376m"
#: About what the state holds for each order: its row, its payment, and its part in a customer's totals.
BYTES_PER_ORDER = 1000

#: 1,009 texts of 640 hexadecimal digits.
TEXTS = """(select list(text order by p) from (
              select p, string_agg(md5((p * 20 + q)::varchar), '' order by q) as text
              from range(1009) a(p), range(20) b(q) group by p))"""

QUERY = """select mod(customer, 100) as band, count(*) as customers, sum(paid) as paid,
             sum(cast(substring(last_note, 1, 8) as bigint)) as serials
           from (select o.customer, sum(p.amount) as paid, max(o.note) as last_note
                 from orders o join payments p on p.order_id = o.id group by o.customer) c
           group by mod(customer, 100)"""
#: A note begins with its serial, so the answer needs no notes.
ANSWER = """select customer % 100 as band, count(*) customers, sum(paid) paid, sum(serial::bigint) serials
            from (select o.customer, sum(p.amount) paid, max(o.serial) serial
                  from e o join e p on p.order_id = o.i group by all) group by all"""


def inputs(count: int) -> tuple[Events, Events]:
    """Orders, and a payment for each in a scattered order."""
    columns = {
        "customer": f"(hash(i * 16 + 13) % {count // 2})::bigint",
        "serial": "printf('%08d', hash(i * 16 + 14) % 100000000)",
        "text": f"{TEXTS}[1 + (hash(i * 16 + 15) % 1009)::int]",
        "order_id": f"i * 2654435761 % {count}",
    }
    orders = Events(
        count, changed=columns, line=json_object({"id": "i", "customer": "customer", "note": "serial || text"})
    )
    return orders, replace(orders, line=json_object({"order_id": "order_id", "amount": "amount"}))


def job_on(orders: Events) -> Job:
    sources = {
        "orders": {"id": "int", "customer": "int", "note": "string"},
        "payments": {"order_id": "int", "amount": "int"},
    }
    nodes = [
        *({"id": name, "type": "source", "stream": name, "fields": fields} for name, fields in sources.items()),
        {"id": "bands", "type": "sql", "query": QUERY},
        {"id": "out", "type": "output", "input": "bands", "stream": "bands"},
    ]
    return Job({"name": "spill", "checkpoint_every": "10s", "nodes": nodes}, ANSWER, orders)


def checkpoint_bytes(folder: Path) -> int:
    total = 0
    for file in folder.glob("checkpoints/state-*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


def capped(command: Command, log: Path, must_die: Callable[[], bool]) -> tuple[Cost, int]:
    """The cost of a process under the cap, and its exit status. It gets `kill -9` once `must_die`."""
    start = time.perf_counter()
    with log.open("wb") as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
    cap = Cap(process)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if must_die():
            os.kill(process.pid, 9)
        time.sleep(0.1)
    cap.check()
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    return Cost(time.perf_counter() - start, ended[2].ru_utime + ended[2].ru_stime, cap.peak_bytes), process.returncode


def on_weir(orders: Events, payments: Events, is_killed: bool, held: list[int]) -> Cost:
    """A kill comes when the checkpoint has half of the state. Both runs count, and the restore between them."""
    job, costs = job_on(orders), []
    with scratch() as folder:
        (folder / "topology.json").write_text(json.dumps(job.topology))
        command: list[str | Path] = [WEIR, "run", folder / "topology.json", "--out", folder / "out", MEMORY]
        command += ["--checkpoint-dir", folder / "checkpoints"]
        for name, events in {"orders": orders, "payments": payments}.items():
            command += [f"--input={name}={file}" for file in events.files()]

        def has_passed(limit: float) -> bool:
            held.append(checkpoint_bytes(folder))
            return held[-1] > limit

        lives = [(-9, orders.count * BYTES_PER_ORDER / 2), (0, float("inf"))]
        for expected, limit in lives[0 if is_killed else 1 :]:
            cost, status = capped(command, folder / "log", partial(has_passed, limit))
            if status != expected:
                raise BenchError(f"Weir ended with {status}:\n{(folder / 'log').read_text()[-3000:]}")
            costs.append(cost)
        job.check("Weir", [folder / "out" / "out.jsonl"])
    seconds, cpu_seconds = sum(cost.seconds for cost in costs), sum(cost.cpu_seconds for cost in costs)
    return Cost(seconds, cpu_seconds, max(cost.peak_bytes for cost in costs))


def on_flink(orders: Events, payments: Events) -> Cost:
    script = f"""create table orders (id bigint, customer bigint, note string) {flink.files(orders.folder())};
                 create table payments (order_id bigint, amount bigint) {flink.files(payments.folder())};
                 {QUERY}"""
    settings = [
        "state.backend.type=rocksdb",
        "execution.checkpointing.incremental=true",
        f"taskmanager.memory.managed.size={STATE_MEMORY}",
        *(f"table.exec.mini-batch.{it}" for it in ["enabled=true", "allow-latency=1s", "size=20000"]),
    ]
    with scratch() as folder:
        java = ["java", "-Xmx2g", "-XX:+UseParallelGC", f"-Djava.io.tmpdir={folder}", "-cp", flink.jars()]
        cost = by_own_clock([*java, flink.PROGRAM, script, folder, *settings])
        job_on(orders).check("Flink", [folder / "out"])
    return cost


def beyond_memory(settings: Settings) -> None:
    """A join and an aggregate that hold 1 KB for each of --events, under a cap of 1 GB, beside Flink on RocksDB."""
    orders, payments = inputs(settings.events)
    held: list[int] = []
    runs = {
        "Weir": (settings.runs, partial(on_weir, orders, payments, False, held)),
        "Weir, through `kill -9`": (settings.runs, partial(on_weir, orders, payments, True, held)),
    }
    if "flink" in settings.peers:
        runs["Flink on RocksDB"] = (settings.peer_runs, partial(on_flink, orders, payments))
    costs = {system: median_of(count, run) for system, (count, run) in runs.items()}
    title = f"State beyond memory: checkpoints of up to {megabytes(max(held))}"
    table(title, "system", "seconds", "events/s", "CPU s", "lead", "lead in CPU", "peak memory")
    for system, cost in costs.items():
        peer, leads = costs.get("Flink on RocksDB", cost), ["", ""]
        if peer is not cost:
            leads = [times(peer.seconds / cost.seconds), times(peer.cpu_seconds / cost.cpu_seconds)]
        speed = millions(2 * orders.count / cost.seconds)
        row(system, f"{cost.seconds:.0f}", speed, f"{cost.cpu_seconds:.0f}", *leads, megabytes(cost.peak_bytes))
