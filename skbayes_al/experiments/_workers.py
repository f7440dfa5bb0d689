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
    """``count`` may change during a run; ``spare`` steps wait ready in a queue."""

    submit: Callable[[Step], "Future[Outcome]"]
    count: Callable[[], int]
    spare: int = 0


def start_workers(n_jobs: int, scheduler: Any) -> AbstractContextManager[Workers]:
    """Give workers, and stop their steps on leaving."""
    if scheduler is not None:
        return _cluster(scheduler)
    if n_jobs > 1:
        return _processes(n_jobs)
    return nullcontext(Workers(_run_here, lambda: 1))


def _run_here(step: Step) -> "Future[Outcome]":
    future: Future[Outcome] = Future()
    future.set_result(step.run())
    return future


def _run_there(step: Step) -> Outcome:
    if not gc.isenabled():  # receiving this first step has imported its libraries
        gc.freeze()
        gc.enable()
        _take_a_gpu(step.estimator)
    try:
        return step.run()
    finally:
        print(end="", flush=True)  # a worker is killed, and would lose what it printed


def _take_a_gpu(estimator: Any) -> None:
    """Make "cuda" mean another GPU in each worker. Their names end in a count."""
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
    pool = ProcessPoolExecutor(n_jobs, initializer=_follow, initargs=(os.getpid(),))

    def submit(step: Step) -> "Future[Outcome]":
        with _interrupts_held():
            return pool.submit(_run_there, step)

    try:
        with warnings.catch_warnings():
            # loky replaces a worker whose memory has grown, and loses nothing.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield Workers(submit, lambda: n_jobs, spare=n_jobs)
    except BrokenProcessPool as error:
        raise ChildProcessError(
            "A worker process died, most often for lack of memory. Run again with "
            "fewer jobs."
        ) from error
    finally:
        # Workers hold no state, and torch takes a second to exit of its own accord.
        pool.shutdown(kill_workers=True)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Start workers deaf to Ctrl-C, which is the parent's to handle."""
    with ExitStack() as undo:
        if hasattr(signal, "pthread_sigmask"):
            resource_tracker.ensure_running()  # its start would lift the block
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def _follow(parent: int) -> None:
    """Set up a worker to end when its parent does, even if that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # or it scans torch again and again during its import
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a kill would leak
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
        # Rows travel inside their step, so that a worker's death loses no data.
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            yield Workers(
                lambda step: executor.submit(step.run),
                lambda: sum(client.nthreads().values()),
                spare=1,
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
                "Lost the Dask scheduler. Start it again, and then this run."
            ) from error
