"""The client's side of the shards: one actor on each worker, rebuilt if any is lost."""

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from distributed import Future, wait

from forestkit._typing import Integers
from forestkit.dask._shard import Call, Shard, Whole
from forestkit.dask._tasks import Tasks

T = TypeVar("T")

_MOST_LOSSES_IN_A_ROW = 5
_SECONDS_BETWEEN_ROLL_CALLS = 1


class WorkerLost(Exception):
    pass


class Shards:
    """A shard is its pieces, which Dask can make again, and the calls in the journal."""

    def __init__(
        self,
        tasks: Tasks,
        pieces: list[Future],
        runs: list[range],
        whole: Whole,
        n_jobs: int | None,
    ) -> None:
        self.tasks, self.client, self.pieces, self.runs = tasks, tasks.client, pieces, runs
        self.whole, self.n_jobs = whole, n_jobs
        self.actors: list[Future] = []
        self.entries: list[Callable[[bytes], Any]] = []
        self.epoch = 0
        """How often the shards have been built."""
        self.journal: list[Call] = []
        self.unconfirmed: list[Call] = []
        self.unsent: list[Call] = []

    def tell(self, call: Call, replayed: Call | None = None) -> None:
        """It travels with the next question. A new shard must do `replayed` in its place."""
        self.unsent.append(call)
        if replayed:
            self.unconfirmed.append(replayed)

    def remember(self, call: Call) -> None:
        self.tell(call, call)

    def ask(self, call: Call, replayed: Call | None = None) -> list[Any]:
        """One round trip."""
        self.tell(call, replayed)
        message, self.unsent = cloudpickle.dumps(self.unsent), []
        return [_opened(self._await(reply)) for reply in [run(message) for run in self.entries]]

    def attempt(self, step: Callable[[], T]) -> T:
        """Take a step that may ask and tell. If a worker is lost, it starts again on new shards."""
        self._confirm()
        for _ in range(_MOST_LOSSES_IN_A_ROW):
            try:
                if not self.actors:
                    self._build()
                return step()
            except WorkerLost as lost:
                cause = lost.__cause__
                self.close()
        raise RuntimeError(
            f"Workers were lost {_MOST_LOSSES_IN_A_ROW} times in one step of the fit. They may be "
            "short of memory; their logs will tell."
        ) from cause

    def owners(self, positions: Integers) -> Integers:
        """The shard of each."""
        starts = [run.start for run in self.runs]
        return self.shard_of_piece[np.searchsorted(starts, positions, "right") - 1]

    def close(self) -> None:
        self.client.cancel(self.actors)
        self.actors, self.entries = [], []

    def _confirm(self) -> None:
        self.journal += self.unconfirmed
        self.unconfirmed = []

    def _build(self) -> None:
        wait(self.pieces)
        holders = self.client.who_has(self.pieces)
        homes = deal(
            [len(run) for run in self.runs],
            [holders[piece.key] for piece in self.pieces],
            self.tasks.threads(),
        )
        workers, self.shard_of_piece = np.unique(homes, return_inverse=True)
        for shard, worker in enumerate(workers.tolist()):
            own = np.flatnonzero(self.shard_of_piece == shard)
            setting = pickle.dumps((self.whole, [self.runs[i] for i in own], self.n_jobs))
            self.actors.append(
                self.client.submit(
                    Shard, setting, *(self.pieces[i] for i in own),
                    actor=True, pure=False, workers=[worker], allow_other_workers=True,
                )
            )  # fmt: skip
        self.entries = [actor.result().run for actor in self.actors]
        # An actor may have moved. An entry that was made before that leads to its first home.
        self.workers = set(homes).union(*self.client.who_has(self.actors).values())
        self.epoch += 1
        self.unsent, self.unconfirmed = list(self.journal), []

    def _await(self, reply: Any) -> Any:
        """Dask would go on knocking at a dead worker's door for half a minute."""
        while True:
            try:
                return reply.result(_SECONDS_BETWEEN_ROLL_CALLS)
            except TimeoutError:
                if self.workers - set(self.client.nthreads()):
                    raise WorkerLost from None
            except OSError as error:
                raise WorkerLost from error


def _opened(reply: Any) -> Any:
    result = pickle.loads(reply) if isinstance(reply, bytes) else reply
    if isinstance(result, OSError):
        raise result
    return result


def deal(sizes: list[int], holders: list[list[str]], threads: dict[str, int]) -> list[str]:
    """A worker for each piece: one that holds it already, unless that has had its share."""
    room = {worker: sum(sizes) * n / sum(threads.values()) for worker, n in threads.items()}
    homes: dict[int, str] = {}
    by_size = sorted(range(len(sizes)), key=lambda piece: -sizes[piece])
    for piece in by_size:
        if roomy := [each for each in holders[piece] if room.get(each, 0) > sizes[piece] / 2]:
            homes[piece] = roomy[0]
            room[roomy[0]] -= sizes[piece]
    for piece in by_size:
        if piece not in homes:
            homes[piece] = max(room, key=room.__getitem__)
            room[homes[piece]] -= sizes[piece]
    return [homes[piece] for piece in range(len(sizes))]
