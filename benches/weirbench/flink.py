"""Flink, and the six workloads in its SQL."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from .events import COLUMNS, NUMBERS, Events
from .jobs import Job
from .measure import Cost, by_own_clock, scratch
from .peers import java
from .places import BENCHES, CACHE

PROGRAM = BENCHES / "peers" / "FlinkScript.java"
USUAL_SETTINGS = [
    *(f"taskmanager.memory.{it}" for it in ["managed.size=2g", "network.min=256m", "network.max=256m"]),
    "table.local-time-zone=UTC",
]
MINI_BATCHES = [f"table.exec.mini-batch.{it}" for it in ["enabled=true", "allow-latency=2s", "size=50000"]]
WINDOW = "window_start, window_end"


def over(function: str, *seconds: int) -> str:
    sizes = ", ".join(f"interval '{it // 60}' minute" if it >= 60 else f"interval '{it}' second" for it in seconds)
    return f"table({function}(table e, descriptor(t), {sizes}))"


QUERIES = {
    "clean": "select event_id, ts, user_id, upper(city) city, amount from e where status = 200 and `method` = 'GET'",
    "tumble": f"""select {WINDOW}, city, category, count(*) n, sum(amount) total
                  from {over("tumble", 60)} group by {WINDOW}, city, category""",
    "topn": f"""select * from (
                  select *, row_number() over (partition by {WINDOW} order by n desc, `path`) `rank`
                  from (select {WINDOW}, `path`, count(*) n from {over("tumble", 60)} group by {WINDOW}, `path`))
                where `rank` <= 10""",
    "uv": f"""select {WINDOW}, city, count(distinct user_id) uv
              from {over("cumulate", 300, 3600)} group by {WINDOW}, city""",
    "dedup": f"""select {WINDOW}, city, count(*) n, sum(amount) total
                 from (select *, row_number() over (partition by {WINDOW}, event_id order by t) r
                       from {over("tumble", 300)})
                 where r = 1 group by {WINDOW}, city""",
    "crawler": f"""select {WINDOW}, ip, count(*) n, count(distinct `path`) pages
                   from {over("hop", 10, 60)} group by {WINDOW}, ip having count(*) > 200""",
}


def jars() -> str:
    return f"{CACHE}/flink-dist/pyflink/lib/*:{next(CACHE.glob('flink/flink-sql-connector-kafka-*'))}"


def run(script: str, settings: Sequence[str] = (), heap: str = "4g") -> Cost:
    with scratch() as folder:
        return by_own_clock([*java(folder, jars(), heap), PROGRAM, script, folder, *USUAL_SETTINGS, *settings])


def options(values: Mapping[str, object]) -> str:
    return "with (" + ", ".join(f"'{name}' = '{value}'" for name, value in values.items()) + ")"


def files(folder: Path) -> str:
    return options({"connector": "filesystem", "path": folder, "format": "json"})


def topic_to_read(brokers: str, topic: str, form: str = "json") -> str:
    """Up to where the topic ends now."""
    ends = {"scan.startup.mode": "earliest-offset", "scan.bounded.mode": "latest-offset"}
    client = {"properties.bootstrap.servers": brokers, "properties.max.poll.records": 5000}
    return options({"connector": "kafka", "topic": topic, "format": form, **ends, **client})


def topic_to_write(brokers: str, topic: str, upserts: bool = False) -> str:
    """Exactly once."""
    form = {"connector": "kafka", "format": "json"}
    if upserts:
        form = {"connector": "upsert-kafka", "key.format": "json", "value.format": "json"}
        form |= {"sink.buffer-flush.max-rows": "100000", "sink.buffer-flush.interval": "10s"}
    once = {"sink.delivery-guarantee": "exactly-once", "sink.transactional-id-prefix": topic}
    client = {"bootstrap.servers": brokers, "transaction.timeout.ms": 600_000, "batch.size": 262_144, "linger.ms": 20}
    return options({**form, "topic": topic, **once, **{f"properties.{name}": it for name, it in client.items()}})


def events_table(events: Events, source: str) -> str:
    def declared(name: str) -> str:
        return f"`{name}` {'bigint' if name in NUMBERS else 'string'}"

    paths = events.paths()
    columns = [f"`{name}` as {paths[name]}" if name in paths else declared(name) for name in COLUMNS]
    columns += [f"{group} row<{', '.join(map(declared, names))}>" for group, names in events.groups.items()]
    time = "t as to_timestamp_ltz(ts, 3), watermark for t as t - interval '5' second"
    return f"create table e ({', '.join(columns)}, {time}) {source}"


def workload(job: Job, source: str, sink: str) -> Cost:
    name = job.topology["name"]
    script = f"{events_table(job.events, source)}; create table results {sink} as {QUERIES[name]}"
    return run(script, MINI_BATCHES if name == "uv" else [])


def on_files(job: Job) -> Cost:
    job.events.warm()
    with scratch() as folder:
        cost = workload(job, files(job.events.folder()), files(folder))
        job.check("Flink", list(folder.glob("part-*")))
    return cost
