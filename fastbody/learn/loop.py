"""The training loop: a schedule, progress, and checkpoints from which it resumes exactly."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from fastbody.errors import FastbodyError, UsageError
from fastbody.learn.tensors import Tensors, load_tensors, save_tensors, under_prefix, with_prefix

Batch = TypeVar("Batch")
Progress = Callable[[int, int], object]  # takes the count so far, and the total
Schedule = Callable[[float], float]  # from the share of steps done to a share of the rate

CHECKPOINT_SECONDS = 15.0
MOST_EPOCHS = 100_000
WARM_UP = 0.05
RESTART = "Delete it to repeat that part of the training."


def constant(done: float) -> float:
    return 1.0


def warm_up_and_decay(done: float) -> float:
    """Rise in a straight line to the full rate, then fall in one to zero."""
    return min(done / WARM_UP, (1 - done) / (1 - WARM_UP))


@dataclass(frozen=True)
class History:
    """What `fit` did, with any earlier run that it resumed."""

    losses: np.ndarray  # [epochs, ...]: the mean of the loss over each epoch's steps
    seconds: float
    waiting_seconds: float  # of `seconds`, those spent getting batches


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for a block, and give the caller's generators back afterwards."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        for generator in _generators(device).values():
            generator.manual_seed(seed)
        yield


def check_epochs(epochs: int) -> None:
    if not 1 <= epochs <= MOST_EPOCHS:
        raise UsageError(f"epochs must be 1 to {MOST_EPOCHS:,}, not {epochs:,}")


def stage(progress: Progress | None, index: int, count: int) -> Progress | None:
    """Report stage `index` of `count` equal ones as its part of the whole, in percent."""
    if progress is None:
        return None
    return lambda done, total: progress(100 * (index * total + done) // (count * total), 100)


def fit(
    model: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    batches: Callable[[int], Iterable[Batch]],
    loss: Callable[[Batch], torch.Tensor],
    *,
    epochs: int,
    steps: int,
    schedule: Schedule = constant,
    checkpoint: Path | None = None,
    progress: Progress | None = None,
) -> History:
    """Train `model` in place, and leave it in evaluation mode.

    Args:
        batches: gives an epoch's `steps` batches. They must depend only on the epoch's number.
        loss: of a batch. Several values, such as one a fold, are summed and recorded apart.
        checkpoint: a file to resume from if it exists, written now and then and at the end.
        progress: called with the steps done and their total.
    """
    check_epochs(epochs)
    state = _State(model, optimizer)
    rates = [group["lr"] for group in optimizer.param_groups]
    if checkpoint and checkpoint.exists():
        state.load(checkpoint)
    total, resumed = epochs * steps, state.step
    model.train()
    saved = tick = time.perf_counter()
    for epoch in range(state.step // steps, epochs):
        for batch in islice(batches(epoch), state.step % steps, None):
            state.waiting += time.perf_counter() - tick
            share = schedule((state.step + 0.5) / total)
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * share
            values = loss(batch)
            optimizer.zero_grad()
            (values.sum() if values.ndim else values).backward()
            optimizer.step()
            if state.sums is None:
                state.sums = values.new_zeros((epochs, *values.shape))
            state.sums[epoch].add_(values.detach())
            state.step += 1
            if checkpoint and time.perf_counter() - saved >= CHECKPOINT_SECONDS:
                state.save(checkpoint)
                saved = time.perf_counter()
            if progress:
                progress(state.step, total)
            now = time.perf_counter()
            state.seconds += now - tick
            tick = now
        if state.step != (epoch + 1) * steps:
            raise ValueError(f"epoch {epoch} did not have {steps} batches")
    if checkpoint and state.step > resumed:
        state.save(checkpoint)
    if progress:
        progress(total, total)
    model.eval()
    return History(state.finite_sums().numpy() / steps, state.seconds, state.waiting)


def _generators(device: torch.device) -> dict[str, torch.Generator]:
    generators = {"cpu": torch.default_generator}
    if device.type == "cuda":
        generators["cuda"] = torch.cuda.default_generators[device.index or 0]
    return generators


class _State:
    """All that a checkpoint holds."""

    def __init__(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self.model, self.optimizer = model, optimizer
        self.device = optimizer.param_groups[0]["params"][0].device
        self.step, self.seconds, self.waiting = 0, 0.0, 0.0
        self.sums: torch.Tensor | None = None

    def finite_sums(self) -> torch.Tensor:
        assert self.sums is not None
        sums = self.sums.cpu()
        if not sums.isfinite().all():
            raise FastbodyError("the training diverged: its loss is not finite")
        return sums

    def save(self, path: Path) -> None:
        counts = torch.tensor([self.step, self.seconds, self.waiting], dtype=torch.float64)
        tensors: Tensors = {"counts": counts, "sums": self.finite_sums()}
        tensors |= with_prefix("model", self.model.state_dict())
        for index, values in self.optimizer.state_dict()["state"].items():
            tensors |= with_prefix(f"optimizer.{index}", values)
        for name, generator in _generators(self.device).items():
            tensors[f"random.{name}"] = generator.get_state()
        save_tensors(path, tensors)

    def load(self, path: Path) -> None:
        tensors = load_tensors(path, RESTART)
        groups = self.optimizer.state_dict()["param_groups"]
        moments = {
            index: values
            for group in groups
            for index in group["params"]
            if (values := under_prefix(f"optimizer.{index}", tensors))
        }
        try:
            self.model.load_state_dict(under_prefix("model", tensors))
            self.optimizer.load_state_dict({"state": moments, "param_groups": groups})
            step, self.seconds, self.waiting = tensors["counts"].tolist()
            self.step, self.sums = int(step), tensors["sums"].to(self.device)
        except (KeyError, RuntimeError, ValueError) as error:
            raise FastbodyError(f"{path} belongs to another training. {RESTART}") from error
        # A fused optimizer walks a parameter and its moments in step, so their layouts must agree.
        for parameter, values in self.optimizer.state.items():
            for name, value in values.items():
                if value.ndim > 1 and value.shape == parameter.shape:
                    values[name] = torch.empty_like(parameter).copy_(value)
        for name, generator in _generators(self.device).items():
            if f"random.{name}" in tensors:
                generator.set_state(tensors[f"random.{name}"])
