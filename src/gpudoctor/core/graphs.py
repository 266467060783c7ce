"""CUDA or HIP graphs for decode steps, trusted only after they agree with eager execution."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .batch import BLOCK, PADDING, Batch, Span, blocks_for
from .errors import CoreError

Forward = Callable[[Batch], Tensor]
Capture = Callable[[Callable[[], object]], Callable[[], object]]
"""Warms a function up, records its device work, and returns what replays it."""


def device_capture() -> Capture:
    """Capture on the current GPU with torch's graphs, which then share one memory pool."""
    pool = torch.cuda.graph_pool_handle()
    # Torch's default stream for captures stays on the first GPU that the process captured on.
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def capture(run: Callable[[], object]) -> Callable[[], object]:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):  # A capture that fails does not leave its stream itself.
            # A capture may neither compile a kernel nor make hipBLASLt's handle for its stream.
            run()
            with torch.cuda.graph(graph, pool=pool, stream=stream):
                run()
        return graph.replay

    return capture


class DecodeGraphs:
    """One graph for each of a few batch sizes. A step is padded to the next size."""

    def __init__(self, forward: Forward, logits: Tensor, context: int, capture: Capture) -> None:
        """`logits` receives the results, and has a row for each sequence of the largest batch."""
        largest = len(logits)
        self._forward = forward
        self._logits = logits
        self._indices = Batch.decode_buffer(largest, context, logits.device)
        sizes = {size for size in (1, 2, 4, 8, *range(16, largest, 16)) if size < largest}
        self._replays = {}
        for size in sorted({*sizes, largest}, reverse=True):  # Smaller ones reuse the memory.
            self._replays[size] = self._capture(size, capture)
            self._compare(size, context)

    def run(self, spans: Sequence[Span]) -> Tensor:
        """The logits of single-token spans, valid until the next call."""
        size = min(size for size in self._replays if size >= len(spans))
        padded = [*spans, *[PADDING] * (size - len(spans))]
        Batch.of(padded, self._indices.device, self._indices)
        self._replays[size]()
        return self._logits[: len(spans)]

    def _capture(self, size: int, capture: Capture) -> Callable[[], object]:
        batch = Batch.of([PADDING] * size, self._indices.device, self._indices)
        return capture(lambda: self._logits[:size].copy_(self._forward(batch)))

    def _compare(self, size: int, context: int) -> None:
        """Decode a sequence both ways, with inputs that the capture has not seen."""
        device = self._indices.device
        length = min(BLOCK + 1, context - 1)
        blocks = range(1, blocks_for(length + 1) + 1)
        tokens = [(7 * at + 1) % self._logits.shape[1] for at in range(length + 1)]
        prompt = Batch.of([Span(tokens[:-1], 0, blocks, state=1, outputs=1)], device)
        step = [*[PADDING] * (size - 1), Span(tokens[-1:], length, blocks, state=1, outputs=1)]
        self._forward(prompt)
        replayed = self.run(step)[-1].clone()
        self._forward(prompt)  # Sets recurrent state back.
        eager = self._forward(Batch.of(step, device))[-1]
        if not torch.equal(replayed, eager):
            gap = float((replayed - eager).abs().max())
            raise CoreError(f"at batch {size} its logits differ from eager ones by {gap:.3g}")
