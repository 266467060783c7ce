"""Tile sizes for each kind of GPU. scripts/compile_kernels.py checks that they fit."""

from dataclasses import dataclass

import torch
from triton import next_power_of_2

from .. import devices
from .loops import INTERPRETED


@dataclass(frozen=True)
class Tile:
    """One program's share of a product of [m, k] and [k, n]."""

    m: int
    n: int
    k: int
    warps: int = 4
    stages: int = 1


@dataclass(frozen=True)
class Target:
    arch: str
    """Such as sm_90 or gfx1102. "interpreter" takes huge tiles, as its cost is by program."""
    processors: int

    @classmethod
    def of(cls, device: torch.device) -> "Target":
        if INTERPRETED:
            return cls("interpreter", 1)
        processors = torch.cuda.get_device_properties(device).multi_processor_count
        return cls(devices.arch(device), processors)

    @property
    def elements(self) -> int:
        """How many numbers a program of a row-wise kernel takes."""
        return 1 << 14 if self.arch == "interpreter" else 1 << 10

    @property
    def _pipelined(self) -> bool:
        """Ampere and later copy to shared memory in the background, and have 99 KiB or more."""
        return self.arch.startswith("sm_") and int(self.arch[3:]) >= 80

    def _has_matrix_units(self, dtype: torch.dtype) -> bool:
        amd = self.arch.startswith(("gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12"))
        return dtype != torch.float32 and (self._pipelined or amd)

    @property
    def attention_options(self) -> dict[str, int]:
        """Without this, the assembler for sm_100 spills to stay at 128 registers."""
        return {"maxnreg": 255} if self.arch.startswith("sm_10") else {}

    def attention(self, size: int, dtype: torch.dtype, decode: bool) -> tuple[Tile, int]:
        """m queries by n keys by k numbers of a key, and how many numbers of a value."""
        width = max(16, next_power_of_2(size))
        if self.arch == "interpreter":
            return Tile(16 if decode else 128, 128, width), width
        if not self._has_matrix_units(dtype):
            return Tile(16, 16, min(width, 32)), min(width, 128)
        if width > 256:
            return Tile(16, 32, 64, 8 if self._pipelined else 4), 256
        if self._pipelined:
            # Keys are found through the block table, which takes a stage of its own. Given only
            # two stages, Triton 3.1 crashes.
            keys, warps = (64, 4) if width <= 64 else (32, 4) if width <= 128 else (32, 8)
            return Tile(16 if decode else 64, keys, width, warps, stages=3), width
        if width > 128:
            return Tile(16, 32, 64), width
        return Tile(16 if decode else 64, 32, width), width

    def product(self, rows: int, dtype: torch.dtype) -> Tile:
        """For `rows` rows an expert. With few, narrow tiles spread the weights over more units."""
        if self.arch == "interpreter":
            return Tile(32, 256, 128)
        if not self._has_matrix_units(dtype):
            return Tile(16, 32, 32)
        if self._pipelined:
            return Tile(16, 32, 128, 4, 3) if rows <= 16 else Tile(64, 64, 64, 4, 3)
        return Tile(16, 64, 64) if rows <= 16 else Tile(64, 64, 32)
