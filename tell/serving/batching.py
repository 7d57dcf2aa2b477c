"""One thread runs the model, on whatever has queued up since its last batch."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from tell.serving.refusals import Refusal

logger = logging.getLogger(__name__)

Job = TypeVar("Job")
Answer = TypeVar("Answer")


class Batcher(Generic[Job, Answer]):
    """A lone job never waits for company. `Admission` bounds the queue: a request has one job at a time."""

    def __init__(self, run: Callable[[Sequence[Job]], Sequence[Answer]], batch_size: int) -> None:
        self._run, self._batch_size = run, batch_size
        self._queue: deque[tuple[Job, Future[Answer]]] = deque()
        self._changed = threading.Condition()
        self._is_closed = False
        self.answered = 0
        self._thread = threading.Thread(target=self._work, name="captions", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return len(self._queue)

    def submit(self, job: Job) -> Future[Answer]:
        """A job whose future is cancelled before its turn is never run."""
        future: Future[Answer] = Future()
        with self._changed:
            if self._is_closed:
                raise _stopping()
            self._queue.append((job, future))
            self._changed.notify()
        return future

    def close(self) -> None:
        """Refuses the jobs that wait, and all later ones. The batch in hand goes on."""
        with self._changed:
            self._is_closed = True
            for _, future in self._take(len(self._queue)):
                future.set_exception(_stopping())
            self._changed.notify()

    def join(self) -> None:
        self._thread.join()

    def _take(self, most: int) -> list[tuple[Job, Future[Answer]]]:
        taken: list[tuple[Job, Future[Answer]]] = []
        while self._queue and len(taken) < most:
            job, future = self._queue.popleft()
            if future.set_running_or_notify_cancel():
                taken.append((job, future))
        return taken

    def _work(self) -> None:
        while not self._is_closed:
            self._answer(self._next_batch())

    def _next_batch(self) -> list[tuple[Job, Future[Answer]]]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed)
            return self._take(self._batch_size)

    def _answer(self, batch: list[tuple[Job, Future[Answer]]]) -> None:
        if not batch:
            return
        try:
            answered = list(zip(batch, self._run([job for job, _ in batch]), strict=True))
        except Exception as error:
            if len(batch) == 1:
                return batch[0][1].set_exception(error)
        else:
            logger.debug("Captioned a batch of %d.", len(batch))
            self.answered += len(batch)
            for (_, future), answer in answered:
                future.set_result(answer)
            return
        # Each is tried alone, so that a bad one fails only itself. This is outside the handler, whose
        # traceback would hold the failed batch's tensors.
        for each in batch:
            self._answer([each])


def _stopping() -> Refusal:
    return Refusal(503, "The server is stopping. Try again once it is back.")
