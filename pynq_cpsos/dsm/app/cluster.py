"""Videos on a Dask cluster, whose workers see the videos and the results folder at our paths."""

from __future__ import annotations

import logging
import threading
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from pynq_cpsos.dsm.app.summary import Summary
from pynq_cpsos.dsm.app.worker import Failure, Options, Task, examine
from pynq_cpsos.errors import UnavailableError, import_extra
from pynq_cpsos.video import cv2

if TYPE_CHECKING:
    from pynq_cpsos.dsm.monitor import DriverMonitor

CONNECT_S = 10

_log = logging.getLogger(__name__)
_kept = threading.local()


def run_on_cluster(
    tasks: Sequence[Task], options: Options, scheduler: str
) -> Generator[tuple[Task, Summary | Failure], None, None]:
    """Dask gives a dead worker's video to another. Each video has one future, so it is yielded once."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UnavailableError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give the "
            "address that it prints."
        ) from error
    options = options.anchored()
    with client:
        if not client.nthreads():
            _log.warning("%s has no worker yet. Start one with `dask worker %s`.", scheduler, scheduler)
        futures = {client.submit(_examine, [*task], options, pure=False): task for task in tasks}
        for future in distributed.as_completed(futures, loop=client.loop):
            if future.cancelled():
                raise UnavailableError(f"The scheduler at {scheduler} went away. Run this again to resume.")
            task = futures.pop(future)
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = Failure(f"Every worker that took {task.video} died. See the workers' logs.")
            yield task, outcome


def _examine(paths: list, options: Options) -> Summary | Failure:
    cv2.setNumThreads(1)
    return examine(Task(*paths), _monitor(options), options.fps, decode_threads=0)


def _monitor(options: Options) -> DriverMonitor:
    """One for each of a worker's threads, kept from video to video."""
    if getattr(_kept, "options", None) != options:
        if getattr(_kept, "options", None) is not None:
            _kept.options = None
            _kept.monitor.close()
        _kept.monitor, _kept.options = options.monitor(), options
    return _kept.monitor
