"""What state costs: to checkpoint, to restore, to hold, and to look up elsewhere."""

import hashlib
import re
import statistics
import time
from functools import partial

from ..events import Events, json_object
from ..jobs import ONCE, Document, Job, tumbling
from ..measure import MB, BenchError, finish, median, median_of, wait_for
from ..report import megabytes, millions, row, table, times
from ..servers import serve
from ..settings import Settings
from ..weir import Weir, server
from .shapes import SUMS, key_for_each_event

BY_CITY = f"{{type: window, key: [city], length: 10s, {SUMS}}}"
DEDUPED_BY_CITY = f"select {tumbling(10)}, city, count(*) n, sum(amount) total from {ONCE} group by all"


def checkpoint_cost(settings: Settings) -> None:
    """A checkpoint every second against none, with little state and with a key for each event."""
    events = Events(settings.events)
    jobs = {
        "`tumble`": Job.workload("tumble", events),
        "`dedup`, every key held": Job.chain(
            events, DEDUPED_BY_CITY, "{type: dedup, key: [event_id], within: 1d}", BY_CITY
        ),
        "`window`, every key held": key_for_each_event(events),
    }
    table("Checkpoints", "state", "events/s without", "with one a second", "cost", "cost in CPU")
    for name, job in jobs.items():
        never, often = job.with_settings(checkpoint_every="1h"), job.with_settings(checkpoint_every="1s")
        # In turns, so that a drift of the machine's speed falls on both alike.
        runs = [(never.run_once(checkpoints=False), often.run_once()) for _ in range(settings.runs)]
        without, with_them = map(median, zip(*runs, strict=True))
        speeds = (millions(events.count / cost.seconds) for cost in (without, with_them))
        costs = 1 - without.seconds / with_them.seconds, 1 - without.cpu_seconds / with_them.cpu_seconds
        row(name, *speeds, *(f"{cost:.0%}" for cost in costs))


def long_id(number: int) -> str:
    return hashlib.sha512(str(number).encode()).hexdigest()


def seconds_to_resume(weir: Weir, probe: int) -> float:
    """From a start after `kill -9` until a new id comes out, and an id from before the kill does not."""
    before = weir.length("probes")
    weir.process.kill()
    weir.process.wait()
    start = time.perf_counter()
    weir.start()
    weir.append("ids", [f"{long_id(0)},true", f"{long_id(probe)},true"])
    wait_for("the probe", lambda: weir.length("probes") > before, every=0.02)
    seconds = time.perf_counter() - start
    time.sleep(2)
    if weir.length("probes") != before + 1:
        raise BenchError("an id from before the restart was taken for new")
    return seconds


def once_each(results: str) -> Document:
    """Holds the ids in the stream `ids`, and writes those new ones that are marked as probes."""
    source = {"stream": "ids", "format": "csv", "columns": ["id", "probe"], "fields": {"id": "string", "probe": "bool"}}
    nodes = [
        {"id": "in", "type": "source", **source},
        {"id": "once", "type": "dedup", "input": "in", "key": ["id"], "within": "1d"},
        {"id": "probe", "type": "filter", "input": "once", "where": "probe"},
        {"id": "out", "type": "output", "input": "probe", "stream": results},
    ]
    return {"nodes": nodes}


def little_change(settings: Settings) -> None:
    """What an hour's 3,600 checkpoints write, each with five new keys. They come as fast as they can."""
    keys = settings.events // 12
    written: dict[int, int] = {}
    table("Checkpoints with little change", "state", "new keys", "written in 3,600 checkpoints", "of the state")
    with server() as weir:
        weir.deploy({**once_each("probes"), "checkpoint_every": "10ms"}, "ids")
        weir.append("ids", [*(f"{long_id(number)},false" for number in range(keys)), f"{long_id(-1)},true"])
        wait_for("the state to be checkpointed", lambda: weir.length("probes"))
        weir.await_read("ids", keys)
        held, first = weir.metrics("ids")["state_bytes"], weir.call("GET", "/topologies/ids/checkpoints")[0]["id"]
        for second in range(3600):
            weir.append("ids", (f"{long_id(keys + 5 * second + number)},true" for number in range(5)))
            wait_for("a checkpoint", lambda: weir.length("probes") == 6 + 5 * second, every=0.005)  # noqa: B023
            written |= {it["id"]: it["written_bytes"] for it in weir.call("GET", "/topologies/ids/checkpoints")}
        total = sum(written[number] for number in range(first + 1, max(written) + 1))
        row(megabytes(held), "18,000", f"{total / MB:.1f} MB", f"{total / held:.1%}")


def restart(settings: Settings) -> None:
    """From `kill -9` to the next result, with 100 bytes of state for each of --events."""
    keys = settings.events * 100 // len(long_id(0))
    table("Restart", "keys", "state", "checkpoint", "from start to the next result")
    with server() as weir:
        weir.call("PUT", "/streams/probes", {})
        weir.deploy(once_each("probes"), "ids")
        weir.append("ids", (f"{long_id(number)},false" for number in range(keys)))
        weir.append("ids", [f"{long_id(-1)},true"])
        wait_for("the state to be checkpointed", lambda: weir.metrics("ids") and weir.length("probes"))
        weir.await_read("ids", keys)
        held = weir.metrics("ids")["state_bytes"]
        stored = weir.call("GET", "/topologies/ids/checkpoints")[0]["total_bytes"]
        seconds = statistics.median(seconds_to_resume(weir, keys + run) for run in range(settings.runs))
        row(millions(keys), megabytes(held), megabytes(stored), f"{seconds:.1f} s")


def memory_of(runs: int, job: Job, stateless: Job) -> list[float]:
    """Bytes of state as the second node counts them, and what the job adds to the peak of a like one without."""
    results = [job.execute(checkpoints=False) for _ in range(runs)]
    node = next(node for node in results[0][1]["nodes"] if node["id"] == "n1")
    # The end of the input sweeps what can expire, and nothing expires before.
    counted = node["state_bytes"] + node["sweeps"]["bytes_freed"] + node["full_sweeps"]["bytes_freed"]
    base = median_of(runs, partial(stateless.run_once, checkpoints=False))
    return [counted, median([cost for cost, _ in results]).peak_bytes - base.peak_bytes]


def memory(settings: Settings) -> None:
    """`first_seen` on ten ids for each of --events, a Bloom `dedup`, and a run ten times as long."""

    def on_ids(count: int, expected: str, *nodes: str) -> Job:
        ids = Events(count, partitions=1, line=json_object({"id": "i"}))
        job = Job.chain(ids, f"select {expected} n", "{type: map, set: {few: id % 1000}}", *nodes)
        # The time has to move, since `first_seen` holds its rows until the watermark has passed them.
        return job.with_node(0, fields={"id": "int"}, event_time="to_timestamp_micros(id * 100)", lag="0s")

    def first_seen(key: str, expected: int) -> Job:
        new = "{type: window, length: 1d, aggregates: {n: count(*) filter (where is_new)}}"
        return on_ids(settings.events * 10, str(expected), f"{{type: first_seen, key: [{key}]}}", new)

    def bloom(key: str, keys: int) -> Job:
        dedup = f"{{type: dedup, key: [{key}], within: 1d, method: bloom, false_positive_rate: 0.001}}"
        kept = "{type: window, length: 1d, aggregates: {kept: count(*)}}"
        # Right if it dropped no more than its rate allows, with one to spare for the smallest input.
        verdict = f"{{type: map, set: {{n: kept between {keys - keys // 1000 - 1} and {keys}}}}}"
        return on_ids(settings.events, "true", dedup, kept, verdict)

    table("Memory", "state", "as the node counts it", "added to the process's peak")
    sizes = memory_of(settings.runs, first_seen("id", settings.events * 10), first_seen("few", 1000))
    row(f"`first_seen` on {settings.events * 10:,} dense ids", *(f"{size / MB:.1f} MB" for size in sizes))
    sizes = memory_of(settings.runs, bloom("id", settings.events), bloom("few", 1000))
    row(
        f"Bloom `dedup` at 0.1% on {settings.events:,} keys",
        *(f"{size / settings.events:.1f} bytes a key" for size in sizes),
    )

    table("Memory over time", "job", "peak", "peak of a run ten times as long")

    dedup = "{type: dedup, key: [event_id], within: 10s}"
    lengths = Events(settings.events // 10), Events(settings.events)
    for name, jobs in {
        "`crawler`": [Job.workload("crawler", events) for events in lengths],
        "`dedup` within 10 s": [Job.chain(events, DEDUPED_BY_CITY, dedup, BY_CITY) for events in lengths],
    }.items():
        row(name, *(megabytes(job.run(settings.runs).peak_bytes) for job in jobs))


def lookup(settings: Settings) -> None:
    """A Redis `lookup` in which one row in a hundred asks the store, against the same topology without it."""
    # Each of the two tasks has a cache of its own, and so asks once for each customer.
    events, customers = Events(settings.events), settings.events // 200
    answer = f"select {tumbling(60)}, city, count(*) n, sum(user_id % {customers} % 7) total from e group by all"
    customer = f"{{type: map, set: {{customer: user_id % {customers}}}}}"
    fetch = """{type: lookup, connection: redis, pattern: "customer:{customer}", key: [customer], fields: {tier: int},
                cache: {size: 1000000}}"""
    window = "{type: window, key: [city], length: 1m, aggregates: {n: count(*), total: sum(TIER)}}"
    without = Job.chain(events, answer, customer, window.replace("TIER", "customer % 7")).run(settings.runs)
    job = Job.chain(events, answer, customer, fetch, window.replace("TIER", "tier"))

    with serve("redis") as (port, _):
        redis = ["redis-cli", "-p", str(port)]
        finish([*redis, "--pipe"], "".join(f"hset customer:{i} tier {i % 7}\r\n" for i in range(customers)))
        cost = median_of(settings.runs, partial(job.run_once, f"--connection=redis=redis://127.0.0.1:{port}"))
        asked = int(re.findall(r"hmget:calls=(\d+)", finish([*redis, "info", "all"]).stdout)[0]) / settings.runs

    table("Lookup", "rows that did not ask Redis", "events/s without", "with the lookup", "speed kept")
    speeds = (millions(events.count / one.seconds) for one in (without, cost))
    row(f"{1 - asked / events.count:.1%}", *speeds, times(without.seconds / cost.seconds))
