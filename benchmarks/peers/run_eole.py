"""Time eole. It has no workers on a CPU, so each one here is a process with its own engine."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import torch
from eole.config.run import PredictConfig
from eole.inference_engine import InferenceEnginePY
from sweep import read_job, sweep

job, engine = read_job(), None


def predict(lines: list[str]) -> list[str]:
    return [found[0] for found in engine.infer_list(lines)[2]]


def begin(number_type: str, threads: int, batch: int, ready: object) -> None:
    global engine
    torch.set_num_threads(threads)
    options = job["options"] | {"compute_dtype": number_type, "batch_size": batch}
    engine = InferenceEnginePY(PredictConfig(model_path=job["model"], src="-", **options))
    ready.wait()  # so that none is still loading when the clock starts


@contextmanager
def opened(number_type: str, workers: int, threads: int, batch: int):
    context = multiprocessing.get_context("fork")
    ready = context.Barrier(workers)
    with ProcessPoolExecutor(workers, context, begin, (number_type, threads, batch, ready)) as pool:

        def translate(lines: list[str]) -> list[str]:
            order = sorted(range(len(lines)), key=lambda row: -len(lines[row].split()))
            batches = [
                [lines[row] for row in order[start : start + batch]]
                for start in range(0, len(lines), batch)
            ]
            outputs = (line for found in pool.map(predict, batches) for line in found)
            return [line for _, line in sorted(zip(order, outputs, strict=True))]

        yield translate


sweep(job, job["number_types"], opened)
