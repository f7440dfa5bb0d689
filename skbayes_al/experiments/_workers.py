"""Where steps run: in this process, in joblib's processes, or on a Dask cluster."""

import gc
import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from multiprocessing import current_process, resource_tracker
from typing import Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from tqdm.auto import tqdm

from ._step import Outcome, Step


@dataclass(frozen=True)
class Workers:
    """``count`` may change during a run; ``n_queued`` more steps wait in a queue."""

    submit: Callable[[Step], "Future[Outcome]"]
    count: Callable[[], int]
    n_queued: int = 0


def start_workers(n_jobs: int, scheduler: Any) -> AbstractContextManager[Workers]:
    """Return a context manager that starts workers, and cancels their steps on exit."""
    if scheduler is not None:
        return _cluster(scheduler)
    if n_jobs > 1:
        return _processes(n_jobs)
    return nullcontext(Workers(_run_in_process, lambda: 1))


def _run_in_process(step: Step) -> "Future[Outcome]":
    future: Future[Outcome] = Future()
    future.set_result(step.run())
    return future


def _run_in_worker(step: Step) -> Outcome:
    if not gc.isenabled():  # receiving this first step has imported its libraries
        gc.freeze()
        gc.enable()
        _assign_gpu(step.estimator)
    try:
        return step.run()
    finally:
        print(end="", flush=True)  # a worker is killed, and would lose what it printed


def _assign_gpu(estimator: Any) -> None:
    """Give each worker its own default GPU, by the number that ends its name."""
    torch = sys.modules.get("torch")
    params = estimator.get_params().items()
    devices = {str(v) for name, v in params if name.rpartition("__")[2] == "device"}
    if (
        torch
        and devices != {"cpu"}
        and (n_gpus := torch.cuda.device_count()) > 1
        and torch.cuda.is_available()
    ):
        number = int(current_process().name.replace(":", "-").rpartition("-")[2])
        torch.cuda.set_device(number % n_gpus)


@contextmanager
def _processes(n_jobs: int) -> Iterator[Workers]:
    # joblib.Parallel cannot take a task that depends on another's result, so this
    # uses the executor beneath it.
    pool = ProcessPoolExecutor(
        n_jobs, initializer=_init_worker, initargs=(os.getpid(),)
    )

    def submit(step: Step) -> "Future[Outcome]":
        with _sigint_blocked():
            return pool.submit(_run_in_worker, step)

    try:
        with warnings.catch_warnings():
            # loky replaces a worker whose memory has grown, and loses nothing.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield Workers(submit, lambda: n_jobs, n_queued=n_jobs)
    except BrokenProcessPool as error:
        raise ChildProcessError(
            "A worker process died, most often for lack of memory. Run again with "
            "fewer jobs."
        ) from error
    finally:
        # Workers hold no state, and torch takes a second to exit normally.
        pool.shutdown(kill_workers=True)


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """Block SIGINT while workers start, so that only the parent handles Ctrl-C."""
    with ExitStack() as undo:
        if hasattr(signal, "pthread_sigmask"):
            resource_tracker.ensure_running()  # its start would lift the block
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def _init_worker(parent: int) -> None:
    """Set up a worker to exit when its parent does, even if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # collecting during torch's import is slow
    tqdm.set_lock(threading.RLock())  # the default semaphore would leak on a kill
    if os.name == "posix":  # elsewhere a parent's id outlives it
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(scheduler: Any) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError as error:
        raise ImportError(
            'A scheduler needs Dask. Install it with: pip install "skbayes-al[dask]"'
        ) from error

    with ExitStack() as stack:
        log = logging.getLogger("distributed.client")
        stack.callback(log.setLevel, log.level)
        client = scheduler
        if not isinstance(scheduler, distributed.Client):
            try:
                client = stack.enter_context(
                    distributed.Client(scheduler, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise ConnectionError(
                    f"No Dask scheduler answers at {scheduler!r} ({error}). Start one "
                    "with `dask scheduler`, and give the address that it prints."
                ) from error
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)
        stack.enter_context(warnings.catch_warnings())
        # Each step carries its own rows, so that a worker's death loses no data.
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            yield Workers(
                lambda step: executor.submit(step.run),
                lambda: sum(client.nthreads().values()),
                n_queued=1,
            )
        except distributed.KilledWorker as error:
            raise ChildProcessError(
                "Several Dask workers in turn died on the same step, most often for "
                "lack of memory. Raise their --memory-limit and run again."
            ) from error
        except Exception as error:
            if isinstance(error, RuntimeError) and "deserializ" in str(error):
                raise ImportError(
                    "The Dask scheduler cannot load this run's code. Install the same "
                    "packages there as here and on the workers."
                ) from error
            lost = isinstance(error, CancelledError | distributed.comm.CommClosedError)
            if not lost and client.status == "running":
                raise
            log.setLevel(logging.CRITICAL)  # or closing logs a page of tracebacks
            raise ConnectionError(
                "Lost the Dask scheduler. Restart it, and run again to resume."
            ) from error
