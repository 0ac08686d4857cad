"""The processes that `mpiexec` started, which train one model together.

>>> import mlcore
>>> mlcore.distributed.ALONE.share(5)
slice(0, 5, None)
"""

import atexit
import contextlib
import functools
import os
import signal
import sys
import time
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from mlcore import device
from mlcore.extras import require

__all__ = ["rank", "size"]

_MOST_NUMBERS = 3  # that a rank brings to a meeting
_PIECE = 2**28  # values in one reduction. MPI counts in 32 bits
_EAGER_SECONDS = 0.05  # a longer wait sleeps, and leaves the core to others
_FAREWELL_SECONDS = 2  # for the others to print their errors, before a failed rank ends the job
_FAILED, _ENDED = "an error", "the end of its program"
_SHARED_ERRORS = (FloatingPointError, IndexError, ValueError, TypeError, OSError, ImportError, MemoryError)
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")  # MPICH's and Open MPI's


def rank() -> int:
    """This process's number, from 0."""
    return join().rank


def size() -> int:
    """How many processes there are."""
    return join().size


def is_one_of_several() -> bool:
    """Whether `mpiexec` started other processes beside this one. It doesn't start MPI."""
    return any(os.environ.get(name, "1") != "1" for name in _SIZE_VARIABLES)


@atexit.register
def _fail_loudly() -> None:
    """The others would wait for ever to start MPI with a rank that has exited, but not with one that was killed."""
    if hasattr(sys, "last_exc") and "mpi4py.MPI" not in sys.modules and is_one_of_several():
        sys.stdout.flush()
        signal.raise_signal(signal.SIGTERM)


class Ranks:
    """Every rank must call the same methods in the same order, and for the same purposes.

    This base is a process on its own.
    """

    rank, size = 0, 1

    def share(self, count: int) -> slice:
        """This rank's part of that many rows. Earlier ranks get any that are left over."""
        each, extra = divmod(count, self.size)
        start = self.rank * each + min(self.rank, extra)
        return slice(start, start + each + (self.rank < extra))

    def meet(self, purpose: str, *numbers: float) -> npt.NDArray[np.float64]:
        """Waits for all, and gives their numbers with a row for each rank."""
        return np.array([numbers], np.float64)

    def add_up(self, values: npt.NDArray[np.float32]) -> None:
        """Replaces a flat array by the sum of all ranks' arrays."""

    def gather[T](self, purpose: str, value: T) -> list[T]:
        return [value]

    def from_first[T](self, purpose: str, value: T) -> T:
        return value

    def failing_together(self) -> contextlib.AbstractContextManager[None]:
        """An exception that one rank raises inside is raised on the others too."""
        return contextlib.nullcontext()


ALONE = Ranks()


@functools.cache
def join() -> Ranks:
    """Starts MPI, and divides each host's cores among its ranks."""
    require("mpi4py", "mpi")
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            "mpi4py found no MPI library that it can use. Load your cluster's MPI module, or: pip install mpich"
        ) from error
    if MPI.COMM_WORLD.size > 1:
        return _Mpi(MPI)
    if is_one_of_several():
        raise ImportError(
            f"this mpiexec doesn't belong to the MPI that mpi4py uses ({MPI.get_vendor()[0]}), "
            "so each process would train alone: use the mpiexec that came with that library"
        )
    return ALONE


class _Mpi(Ranks):
    """Each exchange starts with a meeting, and all meetings are the same MPI call.

    So a rank that fails, ends or takes another path always meets the others, who would otherwise wait for ever.
    """

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._world = mpi, mpi.COMM_WORLD.Dup()  # apart from the user's own messages
        self.rank, self.size = self._world.rank, self._world.size
        self._is_waiting = False
        self._known_error: Exception | None = None  # the last that all ranks were told of
        self._parting: str | None = None  # why there can be no more meetings
        host = self._world.Split_type(mpi.COMM_TYPE_SHARED)
        device.share_cores(host.allgather(device.allowed_cores()))
        host.Free()
        atexit.register(self._leave)

    def meet(self, purpose: str, *numbers: float) -> npt.NDArray[np.float64]:
        return self._meet(purpose, numbers)

    def add_up(self, values: npt.NDArray[np.float32]) -> None:
        self.meet(f"a sum of {values.size:,} values")
        for start in range(0, values.size, _PIECE):
            self._world.Allreduce(self._mpi.IN_PLACE, values[start : start + _PIECE])

    def gather[T](self, purpose: str, value: T) -> list[T]:
        self.meet(purpose)
        return list(self._world.allgather(value))

    def from_first[T](self, purpose: str, value: T) -> T:
        self.meet(purpose)
        received: T = self._world.bcast(value)
        return received if self.rank else value

    @contextlib.contextmanager
    def failing_together(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._parting and self._known_error not in (error, error.__cause__ or error):
                self._meet(_FAILED, error=error)
            self._known_error = error
            raise
        self.meet("the end of a task")

    def _meet(
        self,
        purpose: str,
        numbers: tuple[float, ...] = (),
        error: Exception | None = None,
        patience: float = 0,
    ) -> npt.NDArray[np.float64]:
        if self._parting:
            raise ConnectionError(self._parting)
        table, code = np.zeros((self.size, 1 + _MOST_NUMBERS)), zlib.crc32(purpose.encode())
        table[self.rank, : 1 + len(numbers)] = code, *numbers
        self._wait(self._world.Iallgather(self._mpi.IN_PLACE, table), patience)
        if (table[:, 0] != code).any():
            self._settle(purpose, error)
        return table[:, 1 : 1 + len(numbers)]

    def _settle(self, purpose: str, error: Exception | None) -> None:
        """After a meeting to which ranks came for different purposes. It raises on those that didn't know."""
        kind = next((kind for kind in _SHARED_ERRORS if isinstance(error, kind)), RuntimeError)
        purposes, kinds, messages = zip(*self._world.allgather((purpose, kind, str(error) or repr(error))))
        if _ENDED in purposes:
            self._parting = f"rank {purposes.index(_ENDED)} ended while the others were still at work"
        if purpose in (_FAILED, _ENDED):
            return
        if self._parting:
            raise ConnectionError(self._parting)
        if _FAILED in purposes:
            first = purposes.index(_FAILED)
            self._known_error = kinds[first](f"{messages[first]} (on rank {first})")
        else:
            other = next(i for i, theirs in enumerate(purposes) if theirs != purposes[0])
            self._known_error = RuntimeError(
                f"the ranks are out of step: rank 0 is at {purposes[0]}, and rank {other} at {purposes[other]}. "
                "All must build the same model, and make the same calls"
            )
        raise self._known_error

    def _wait(self, request: Any, patience: float = 0) -> None:
        """MPI's own wait would hold on to a core that another rank may need, and ignore Ctrl-C."""
        self._is_waiting, start = True, time.monotonic()
        while not request.Test():
            waited = time.monotonic() - start
            if 0 < patience < waited:
                self._abort()
            os.sched_yield() if waited < _EAGER_SECONDS else time.sleep(1e-4)
        self._is_waiting = False

    def _leave(self) -> None:
        if self._mpi.Is_finalized() or self._parting:
            return
        if self._is_waiting:  # it was interrupted there
            self._abort()
        self._meet(_ENDED, patience=_FAREWELL_SECONDS * hasattr(sys, "last_exc"))

    def _abort(self) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        self._mpi.COMM_WORLD.Abort(1)
