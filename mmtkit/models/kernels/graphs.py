"""CUDA graphs: a small model spends its step launching kernels, and a graph does that at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mmtkit.models.networks import Batch

WARM_UPS = 3  # the libraries choose their kernels and take their memory in the first runs


def tensors_of(batch: Batch) -> Iterator[Tensor | None]:
    yield from (batch.source, batch.target)
    if images := batch.images:
        yield from (images.features, images.padding, images.boxes, images.labels)
    if batch.rest:
        yield from tensors_of(batch.rest)


def shape_of(batch: Batch) -> tuple[object, ...]:
    """Batches of one shape can replay one graph."""
    shapes = (None if tensor is None else tuple(tensor.shape) for tensor in tensors_of(batch))
    return *shapes, batch.images and batch.images.same_boxes


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor | None]
    output: Tensor


class GraphedBackward:
    """Stands for `backward`, which adds to each parameter's `grad` and never waits for the GPU."""

    def __init__(
        self, backward: Callable[[Batch, Tensor], Tensor], parameters: Sequence[Tensor]
    ) -> None:
        self._backward = backward
        self._recordings: dict[object, _Recording] = {}
        self._pool = torch.cuda.graph_pool_handle()  # graphs run one at a time, so they share it
        self._stream = torch.cuda.Stream(parameters[0].device)  # a pool's memory is kept by stream
        self._grads = [torch.zeros_like(parameter) for parameter in parameters]
        for parameter, grad in zip(parameters, self._grads, strict=True):
            parameter.grad = grad

    def __call__(self, batch: Batch, share: Tensor) -> Tensor:
        with torch.cuda.device(share.device):
            if (shape := shape_of(batch)) not in self._recordings:
                self._recordings[shape] = self._record(batch, share)
            graph, inputs, output = self._recordings[shape]
            for place, tensor in zip(inputs, [*tensors_of(batch), share], strict=True):
                if place is not None and tensor is not None:
                    place.copy_(tensor)
            graph.replay()
            return output.clone()

    def _record(self, batch: Batch, share: Tensor) -> _Recording:
        """The tensors of this first batch stay, as the places that later ones are copied to."""
        so_far = [grad.clone() for grad in self._grads]
        stream = self._stream
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream), torch.random.fork_rng([share.device]):
            for _ in range(WARM_UPS):
                self._backward(batch, share)
        torch.cuda.current_stream().wait_stream(stream)
        for grad, before in zip(self._grads, so_far, strict=True):
            grad.copy_(before)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, stream):
            output = self._backward(batch, share)
        return _Recording(graph, [*tensors_of(batch), share], output)
