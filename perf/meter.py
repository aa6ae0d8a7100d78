"""Seconds, memory and FLOPs, charged to whichever side is running."""

import ctypes
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import psutil
import torch
from torch import Tensor, nn

from lotus_trainer.families.registry import family_of
from perf.results import Account

# Dense bf16, from NVIDIA's data sheets. The first name that matches counts.
_PEAK_TFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H200 NVL": 835, "H100": 989, "H200": 989, "A100": 312}
_SAMPLE_SECONDS = 0.05


class Meter:
    """Sides nest: the inner one stops the outer one's clock."""

    def __init__(self, device: torch.device) -> None:
        self.accounts: dict[str, Account] = defaultdict(Account)
        self._on_gpu = device.type == "cuda"
        self._running = Account()
        self._baseline = torch.cuda.memory_allocated() if self._on_gpu else _heap_bytes()
        self._since = time.perf_counter(), time.process_time()

    @contextmanager
    def side(self, name: str) -> Iterator[None]:
        outer = self._running
        self._switch(self.accounts[name])
        try:
            yield
        finally:
            self._switch(outer)

    @contextmanager
    def watching(self, model: Any) -> Iterator[None]:
        """Count the FLOPs of the linear maps in the model and in twins made of it meanwhile, and sample the heap."""
        family, done = family_of(model.config.model_type), threading.Event()
        with ExitStack() as held:
            for part in ("tower", "language"):
                linears = [
                    m for n, m in model.named_modules() if isinstance(m, nn.Linear) and family.part_of(n) == part
                ]
                weights = sum(m.weight.numel() for m in linears if m is not model.lm_head)
                mlps = family.mlps(model, part)
                # Block by block, since the backward pass stops at the first one that trains.
                for mlp in mlps:
                    held.enter_context(self._counting(mlp[-1], weights // len(mlps)))
            held.enter_context(self._counting(model.lm_head, model.lm_head.weight.numel()))
            if not self._on_gpu:
                threading.Thread(target=self._sample_heap, args=[done], daemon=True).start()
                held.callback(done.set)
            yield

    def _counting(self, linear: nn.Module, weights: int) -> Any:
        def count(_: nn.Module, given: tuple[Tensor, ...]) -> None:
            # Behind a frozen weight, the backward pass costs as much as the forward one.
            passes = 1 + (torch.is_grad_enabled() and given[0].requires_grad)
            self._running.flops += 2 * weights * given[0].shape[:-1].numel() * passes

        return linear.register_forward_pre_hook(count)

    def _switch(self, account: Account) -> None:
        if self._on_gpu:
            torch.cuda.synchronize()
        self._running.seconds += time.perf_counter() - self._since[0]
        self._running.cpu_seconds += time.process_time() - self._since[1]
        if self._on_gpu:
            self._note(torch.cuda.max_memory_allocated())
            torch.cuda.reset_peak_memory_stats()
        self._running, self._since = account, (time.perf_counter(), time.process_time())

    def _sample_heap(self, done: threading.Event) -> None:
        while not done.wait(_SAMPLE_SECONDS):
            self._note(_heap_bytes())

    def _note(self, used: int) -> None:
        self._running.peak_bytes = max(self._running.peak_bytes, used - self._baseline)


def peak_flops(device: torch.device) -> float | None:
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else ""
    return next((tera * 1e12 for name, tera in _PEAK_TFLOPS.items() if name in card), None)


class _Mallinfo(ctypes.Structure):
    _fields_ = tuple((f"field{number}", ctypes.c_size_t) for number in range(10))


def _heap_bytes() -> int:
    """What glibc has handed out. Resident memory would charge one side for what the other has freed."""
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if mallinfo is None:
        return psutil.Process().memory_info().rss
    mallinfo.restype = _Mallinfo
    info = mallinfo()
    mapped, in_arenas = info.field4, info.field7
    return mapped + in_arenas
