"""The queue in which sentences that arrive together become one batch."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from mmtkit.features.pictures import MAX_PIXELS
from mmtkit.serve.limits import MAX_WAITING_BYTES, MAX_WAITING_SENTENCES, Refusal
from mmtkit.serve.translating import Answer, Sentence

logger = logging.getLogger(__name__)

BATCH_SENTENCES = 64
LINGER_SECONDS = 0.003

_Waiting = tuple[Sentence, asyncio.Future[Answer | Refusal]]


class Batcher:
    """While one batch is translated, the next gathers. So a lone request waits for nothing."""

    def __init__(self, translate: Callable[[Sequence[Sentence]], list[Answer]]) -> None:
        self._translate, self._thread = translate, ThreadPoolExecutor(1)
        self._waiting: deque[_Waiting] = deque()
        self._working: asyncio.Task[None] | None = None

    async def translate(self, sentences: Sequence[Sentence]) -> list[Answer | Refusal]:
        queued = [*(sentence for sentence, _ in self._waiting), *sentences]
        size = sum(len(sentence.picture.content) for sentence in queued if sentence.picture)
        if len(queued) > MAX_WAITING_SENTENCES or size > MAX_WAITING_BYTES:
            raise Refusal(503, "The server is busy: its queue is full. Try again in a moment.")
        futures = [asyncio.get_running_loop().create_future() for _ in sentences]
        self._waiting.extend(zip(sentences, futures, strict=True))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await asyncio.gather(*futures)

    async def _work(self) -> None:
        while self._waiting:
            sentences, futures = zip(*self._take(), strict=True)
            results = await asyncio.wrap_future(self._thread.submit(self._each_result, sentences))
            for future, result in zip(futures, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)
            if len(sentences) > 1 or self._waiting:
                await self._linger()

    async def _linger(self) -> None:
        """Busy clients send their next sentence as soon as they have their answer."""
        count = -1
        while count < len(self._waiting) < BATCH_SENTENCES:
            count = len(self._waiting)
            await asyncio.sleep(LINGER_SECONDS)

    def _take(self) -> list[_Waiting]:
        """The next batch. Its pictures are decoded together, so their pixels are limited."""
        batch: list[_Waiting] = []
        pixels = 0
        while self._waiting and len(batch) < BATCH_SENTENCES:
            picture = self._waiting[0][0].picture
            pixels += picture.pixels if picture else 0
            if batch and pixels > MAX_PIXELS:
                break
            batch.append(self._waiting.popleft())
        return batch

    def _each_result(self, sentences: Sequence[Sentence]) -> Sequence[Answer | Refusal]:
        """A batch that fails is halved, so that one client's mistake costs no other its answer."""
        try:
            return self._translate(sentences)
        except Exception as error:
            if half := len(sentences) // 2:
                return [*self._each_result(sentences[:half]), *self._each_result(sentences[half:])]
            if isinstance(error, Refusal):
                return [Refusal(error.status, str(error))]  # without the frames, and their pictures
            logger.exception("A translation failed.")
            return [Refusal(500, "The translation failed. The server's log has the cause.")]
