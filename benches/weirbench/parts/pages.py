"""What the pages cost on a full installation, and what watchers cost a running topology."""

import statistics
import time
from contextlib import ExitStack
from typing import Any

from websockets.sync.client import connect

from ..events import Events
from ..jobs import Job
from ..measure import BenchError
from ..report import row, table
from ..settings import Settings
from ..weir import Weir, server
from .server import batches

TOPOLOGIES = WATCHERS = 200
PAGES = ["/", "/topologies", "/streams", "/mappings", "/alerts"]
PAGES += ["/topologies/job-0", "/topologies/job-0/edit", "/topologies/job-0/versions"]


def millis(weir: Weir, page: str) -> float:
    start = time.perf_counter()
    weir.request("GET", page)
    return (time.perf_counter() - start) * 1000


def cores_used(weir: Weir, watchers: int, seconds: int = 10) -> float:
    """The server's CPU while this many clients take the live feed."""
    options: dict[str, Any] = {"additional_headers": {"Authorization": f"Bearer {weir.token}"}, "max_queue": None}
    with ExitStack() as stack:
        address = f"ws://127.0.0.1:{weir.port}/api/v1/live"
        feeds = [stack.enter_context(connect(address, proxy=None, **options)) for _ in range(watchers)]
        before = weir.cpu_seconds()
        time.sleep(seconds)
        used = (weir.cpu_seconds() - before) / seconds
        if not all(feed.recv(timeout=1) for feed in feeds for _ in range(seconds - 2)):
            raise BenchError("a watcher was not served each second")
    return used


def pages(settings: Settings) -> None:
    """Pages with 200 topologies saved, and the CPU that 200 WebSocket clients take from the server."""
    job = Job.workload("tumble", Events(1000))
    table("Pages", "measure", "figure")
    with server() as weir:
        weir.call("POST", "/streams/events/records", b"".join(batches(job.events)))
        for i in range(TOPOLOGIES):
            weir.save(job.with_node(-1, stream=f"results-{i}").topology, f"job-{i}")
        weir.act("job-0", "deploy")
        weir.await_read("job-0", job.events.count)
        for page in PAGES:
            row(f"`{page}`", f"{statistics.median(millis(weir, page) for _ in range(10 * settings.runs)):.1f} ms")
        extra = cores_used(weir, WATCHERS) - cores_used(weir, 0)
        row(f"{WATCHERS} WebSocket clients", f"{extra:.1%} of a core")
