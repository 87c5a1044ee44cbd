"""Time CTranslate2. It needs a process of its own, since it changes torch's number of threads."""

from contextlib import contextmanager

import ctranslate2
from sweep import read_job, sweep

job = read_job()


@contextmanager
def opened(number_type: str, workers: int, threads: int, batch: int):
    translator = ctranslate2.Translator(
        job["model"], compute_type=number_type, inter_threads=workers, intra_threads=threads
    )

    def translate(lines: list[str]) -> list[str]:
        tokens = [line.split() for line in lines]
        found = translator.translate_batch(tokens, max_batch_size=batch, **job["options"])
        return [" ".join(result.hypotheses[0]) for result in found]

    yield translate


# On a CPU, int8 is another name for int8_float32.
sweep(job, sorted(ctranslate2.get_supported_compute_types("cpu") - {"int8_float32"}), opened)
