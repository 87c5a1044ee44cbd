"""Telling that memory ran out, without importing torch."""

import re

# Only on a GPU has torch an exception class for it.
_TORCH_MESSAGES = re.compile(
    "out of memory|can't allocate memory|not enough memory|Cannot allocate memory|ALLOC_FAILED"
)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, RuntimeError):
        return bool(_TORCH_MESSAGES.search(str(error)))
    return isinstance(error, MemoryError)


def memory_remedy(error: BaseException) -> str:
    on_gpu = re.search("CUDA|CUBLAS|CUDNN|MPS", str(error))
    return (
        f"{'The GPU' if on_gpu else 'This machine'} has too little free memory. Lower --batch-size "
        "or --beam or, in training, raise --set micro_batches=N. "
        f"Otherwise take a smaller model{', or --device cpu' if on_gpu else ''}."
    )
