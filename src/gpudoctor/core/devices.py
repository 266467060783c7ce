"""What `auto` means on a device, and whether the device is there."""

import re
from contextlib import AbstractContextManager, nullcontext

import torch

from .errors import CoreError

_WITHOUT_TRITON = r"sm_[3-6].|gfx8..|gfx90[0-69c]"
"""Cards before Volta, and AMD's up to Vega."""
_WITHOUT_BFLOAT16 = rf"{_WITHOUT_TRITON}|sm_7.|gfx10.."
"""Also those before Ampere and RDNA 3. On RDNA 2, compiling for it can abort the process."""


def open_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise CoreError(f"the device must be cpu, cuda or cuda:N (on ROCm too); got {name!r}")
    if device.type == "cpu":
        return torch.device("cpu")
    index, count = device.index or 0, torch.cuda.device_count()
    if not 0 <= index < count:
        raise CoreError(f"there is no {name}: torch {torch.__version__} sees {count} GPUs")
    return torch.device("cuda", index)


def current(device: torch.device) -> AbstractContextManager[object]:
    """Triton and graphs work on the thread's current GPU, whatever their tensors say."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def choose_dtype(asked: str, stored: str | None, device: torch.device) -> torch.dtype:
    if asked != "auto":
        dtype: torch.dtype = getattr(torch, asked)
        return dtype
    if device.type == "cpu":
        return torch.float32
    half = stored == "float16" or re.fullmatch(_WITHOUT_BFLOAT16, arch(device))
    return torch.float16 if half else torch.bfloat16


def choose_kernels(asked: str, device: torch.device) -> str:
    if asked != "auto":
        return asked
    plain = device.type == "cpu" or re.fullmatch(_WITHOUT_TRITON, arch(device))
    return "torch" if plain else "triton"


def arch(device: torch.device) -> str:
    """Such as sm_90 or gfx1102."""
    if torch.version.hip:
        return str(torch.cuda.get_device_properties(device).gcnArchName).partition(":")[0]
    major, minor = torch.cuda.get_device_capability(device)
    return f"sm_{major}{minor}"
