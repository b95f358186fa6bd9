"""The paper's recipe as one would first write it: a module a part, and a loop a fold and tissue."""

import numpy as np
import torch
from torch import nn


class Perceptron(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU())
        self.last = nn.Linear(32, 1)


class PlainNetwork(nn.Module):
    def __init__(self, width: int, demographics: int) -> None:
        super().__init__()
        self.parts = nn.ModuleList(Perceptron(width) for _ in range(5))
        self.whole = Perceptron(5 * 32 + demographics)

    def forward(self, parts: torch.Tensor, demographics: torch.Tensor) -> torch.Tensor:
        """From [B, 5, width] and [B, D] to the total and the five regions, [B, 6]."""
        hidden, regions = [], []
        for index, part in enumerate(self.parts):
            assert isinstance(part, Perceptron)
            hidden.append(part.hidden(parts[:, index]))
            regions.append(part.last(hidden[-1]))
        total = self.whole.last(self.whole.hidden(torch.cat([*hidden, demographics], dim=1)))
        return torch.cat([total, *regions], dim=1)


def train_and_predict(
    parts: np.ndarray,
    demographics: np.ndarray,
    masses: np.ndarray,
    held: np.ndarray,
    epochs: int,
    device: torch.device,
) -> np.ndarray:
    """Learn one tissue's `masses` [N, 6] from scaled inputs, and predict the `held` rows."""
    mean, sd = masses[~held].mean(0), masses[~held].std(0)
    x, d, y, weights, new_x, new_d = (
        torch.tensor(array, dtype=torch.float32, device=device)
        for array in (
            *(parts[~held], demographics[~held], (masses[~held] - mean) / sd, (sd / sd[0]) ** 2),
            *(parts[held], demographics[held]),
        )
    )
    network = PlainNetwork(x.shape[2], d.shape[1]).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(epochs):
        for rows in torch.randperm(len(y), device=device).split(8):
            loss = ((network(x[rows], d[rows]) - y[rows]).square() * weights).sum(1).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    with torch.no_grad():
        return mean + sd * network(new_x, new_d).cpu().numpy()
