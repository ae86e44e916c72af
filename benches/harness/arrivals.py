"""`ProcessOnArrival`: senders at a steady rate, and the template's queue in front of `process`."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue

from . import Figures, workload
from .function import Function
from .rig import LATENCY_MS, Backlog, Rig, check_report

# Maps each rate, in requests a second, to the number of seconds for which it is sent.
RATES = {1: 60, 200: 20}
RECEIVERS = 4
# These values are copied from template.yaml.
INVOCATIONS_AT_ONCE, BATCH_SIZE, TIMEOUT = 2, 10, 180


def arrivals(rig: Rig) -> Figures:
    """Measures how soon rows can be read, and compares the bill with one scheduled run's."""
    figures: Figures = {}
    for rate, seconds in RATES.items():
        requests = rate * seconds
        rig.stores.reset(latency_ms=LATENCY_MS)
        with rig.start("forebay", "process") as process:
            drained = rig.drain(process, rig.seed(range(requests)))
        by_the_minute = {**drained.counts, "seconds": drained.seconds, "invocations": 1}
        by_the_minute["s3:PUT"] = drained.counts["s3:PUT"] + requests  # Seeding skipped these.

        rig.stores.reset(latency_ms=LATENCY_MS)
        delays, on_arrival = Stream(rig, rate).run(requests)
        for name, counts in (("minute", by_the_minute), ("arrival", on_arrival)):
            figures |= {f"arrivals.{rate}.{name}.{it}": n / requests for it, n in counts.items()}
        figures[f"arrivals.{rate}.median_ms"] = statistics.median(delays)
        percentiles = statistics.quantiles(delays, n=100, method="inclusive")
        figures[f"arrivals.{rate}.p99_ms"] = percentiles[98]
    return figures


class Stream:
    def __init__(self, rig: Rig, rate: int) -> None:
        self._rig, self._rate = rig, rate
        # The queue holds keys, followed at the end by a None for each instance.
        self._queue: SimpleQueue[str | None] = SimpleQueue()
        self._accepted: dict[str, tuple[str, float]] = {}

    def run(self, requests: int) -> tuple[list[float], Figures]:
        """Returns the milliseconds from each 202 to its request's last row, and what was billed."""
        rig, events = self._rig, [workload.post_event(number) for number in range(requests)]
        with ExitStack() as stack, ThreadPoolExecutor(RECEIVERS + INVOCATIONS_AT_ONCE) as pool:
            receivers = [
                stack.enter_context(rig.start("forebay", "receive")) for _ in range(RECEIVERS)
            ]
            instances = [
                stack.enter_context(rig.start("forebay", "process"))
                for _ in range(INVOCATIONS_AT_ONCE)
            ]
            polling = [pool.submit(self._poll, instance) for instance in instances]
            began = time.time() + 0.5
            sending = [
                pool.submit(self._send, receive, events, first, began)
                for first, receive in enumerate(receivers)
            ]
            try:
                for sender in sending:
                    sender.result()
            finally:
                for _ in instances:
                    self._queue.put(None)
            durations = [seconds for poller in polling for seconds in poller.result()]
        rig.verify(
            Backlog({key: device for key, (device, _) in self._accepted.items()}, workload.items(0))
        )
        written = rig.stores.command("writtenAt")
        delays = [written[f"DEVICE#{device}"] - at * 1000 for device, at in self._accepted.values()]
        # S3 sends each event, and Lambda receives and deletes each batch.
        billed = {"sqs": requests + 2 * len(durations), "invocations": len(durations)}
        return delays, {**rig.stores.take_counts(), **billed, "seconds": sum(durations)}

    def _send(self, receive: Function, events: list[bytes], first: int, began: float) -> None:
        for number in range(first, len(events), RECEIVERS):
            time.sleep(max(0, began + number / self._rate - time.time()))
            key = self._rig.post(receive, events[number])
            self._accepted[key] = (workload.device(number), time.time())
            self._queue.put(key)

    def _poll(self, process: Function) -> list[float]:
        """Delivers the queued keys a batch at a time, and returns each invocation's seconds."""
        durations = []
        while True:
            batch = [self._queue.get()]
            with suppress(Empty):
                while len(batch) < BATCH_SIZE and batch[-1]:
                    batch.append(self._queue.get_nowait())
            if keys := [key for key in batch if key]:
                began = time.perf_counter()
                check_report(process.invoke(queue_event(keys), TIMEOUT))
                durations.append(process.answered - began)
            if not batch[-1]:
                return durations


def queue_event(keys: list[str]) -> bytes:
    bodies = (json.dumps({"Records": [{"s3": {"object": {"key": key}}}]}) for key in keys)
    return json.dumps({"Records": [{"body": body} for body in bodies]}).encode()
