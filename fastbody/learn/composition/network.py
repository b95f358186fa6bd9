"""The part-to-global network, with its folds, tissues and parts stacked in batched products."""

from dataclasses import dataclass

import torch
from torch import nn

from fastbody.bodies.statistics import TISSUES
from fastbody.learn.composition.names import INPUT_COUNT, SCANNED
from fastbody.scans.names import PARTS

DEMOGRAPHIC_COUNT = INPUT_COUNT - SCANNED.stop


@dataclass(frozen=True)
class Layout:
    copies: int  # 3 gives each tissue a network of its own; with 1 they share one
    part_widths: tuple[int, ...]  # of the hidden layers
    whole_widths: tuple[int, ...]


class Layers(nn.Module):
    """Separate linear layers, `count` for each member, which start as `nn.Linear` does."""

    def __init__(self, members: int, count: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = max(inputs, 1) ** -0.5
        self.weight, self.bias = (
            nn.Parameter(torch.empty(members * count, rows, outputs).uniform_(-bound, bound))
            for rows in (inputs, 1)
        )

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return torch.baddbmm(self.bias, values, self.weight)


class PartToGlobal(nn.Module):
    """`members` networks that share nothing. Each parameter's first axis runs member by member."""

    def __init__(self, layout: Layout, members: int, width: int) -> None:
        super().__init__()
        self.layout, self.members = layout, members

        def stack(count: int, inputs: int, widths: tuple[int, ...]) -> nn.ModuleList:
            sizes = zip((inputs, *widths), (*widths, len(TISSUES) // layout.copies), strict=True)
            return nn.ModuleList(Layers(members, count, *size) for size in sizes)

        joined = len(PARTS) * layout.part_widths[-1] + DEMOGRAPHIC_COUNT
        self.parts = stack(layout.copies * len(PARTS), width, layout.part_widths)
        self.whole = stack(layout.copies, joined, layout.whole_widths)

    def forward(self, parts: torch.Tensor, demographics: torch.Tensor) -> torch.Tensor:
        """From [members, 5, B, width] and [members, B, D] to [members, B, TARGETS]."""
        members, count, rows, _ = parts.shape
        copies = self.layout.copies
        hidden, regions = self._run(self.parts, self._copied(parts).flatten(0, 1))
        hidden = hidden.unflatten(0, (-1, count)).transpose(1, 2).flatten(2)
        _, totals = self._run(self.whole, torch.cat([hidden, self._copied(demographics)], dim=2))
        masses = [own.view(members, copies, -1, *own.shape[1:]) for own in (totals, regions)]
        return torch.cat(masses, dim=2).permute(0, 3, 1, 4, 2).reshape(members, rows, -1)

    def _copied(self, values: torch.Tensor) -> torch.Tensor:
        return values[:, None].expand(-1, self.layout.copies, *values.shape[1:]).flatten(0, 1)

    def _run(self, stack: nn.ModuleList, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The last hidden features, and the outputs."""
        *hidden, last = stack
        for layer in hidden:
            values = layer(values).relu_()
        return values, last(values)

    def member(self, index: int) -> dict[str, torch.Tensor]:
        """The state of a network that holds only this member."""
        state = self.state_dict()
        return {name: own.chunk(self.members)[index].cpu().clone() for name, own in state.items()}

    def start_from(self, state: dict[str, torch.Tensor]) -> None:
        """Make every member a copy of the one in `state`."""
        self.load_state_dict({name: own.repeat(self.members, 1, 1) for name, own in state.items()})
