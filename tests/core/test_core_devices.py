"""What the core chooses for a card, and does on it, with torch's GPU calls stood in for."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from gpudoctor.core import devices
from gpudoctor.core.checkpoint import Generated
from gpudoctor.core.engine import Engine
from gpudoctor.core.errors import CoreError
from gpudoctor.core.graphs import device_capture
from tests.core.configs import TINY


@pytest.mark.parametrize(
    ("card", "dtype", "kernels"),
    [
        ((6, 1), torch.float16, "torch"),
        ((7, 5), torch.float16, "triton"),
        ((8, 0), torch.bfloat16, "triton"),
        ((12, 0), torch.bfloat16, "triton"),
        ("gfx906:sramecc+:xnack-", torch.float16, "torch"),
        ("gfx908:sramecc+:xnack-", torch.bfloat16, "triton"),
        ("gfx90a", torch.bfloat16, "triton"),
        ("gfx1030", torch.float16, "triton"),
        ("gfx1102", torch.bfloat16, "triton"),
    ],
)
def test_auto_is_what_the_card_can_run(monkeypatch, card, dtype, kernels):
    properties, device = SimpleNamespace(gcnArchName=card), torch.device("cuda:0")
    monkeypatch.setattr(torch.version, "hip", "7.2" if isinstance(card, str) else None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    assert devices.choose_dtype("auto", "bfloat16", device) == dtype
    assert devices.choose_kernels("auto", device) == kernels


def test_each_engine_warms_up_and_captures_on_a_stream_of_its_own(monkeypatch):
    current, seen = [], []

    @contextmanager
    def on(stream):
        current.append(stream)
        yield
        current.pop()

    cuda = mock.Mock(Stream=object, stream=on, graph=lambda _, pool, stream=None: on(stream))
    monkeypatch.setattr(torch, "cuda", cuda)
    for _ in range(2):
        device_capture()(lambda: seen.append(current[-1]))
    first_warm_up, first_capture, second_warm_up, second_capture = seen
    assert first_warm_up is first_capture is not second_warm_up is second_capture


def test_weights_that_do_not_fit_are_named():
    full = torch.OutOfMemoryError("CUDA out of memory")
    with (
        mock.patch.object(Generated, "read", side_effect=full),
        pytest.raises(CoreError, match="for the weights: CUDA out of memory"),
    ):
        Engine.generated(TINY["llama"])
