"""The paper's network and ours, each with its recipe."""

import torch
import torch.nn.functional as F
from torch import nn

from fastbody.errors import UsageError
from fastbody.learn import loop
from fastbody.learn.dimensions.framing import cut_out, locate
from fastbody.learn.dimensions.images import ImageDataset, Sample
from fastbody.learn.muon import Muon
from fastbody.measure.names import DIMENSIONS
from fastbody.render.look import BACKGROUND

HEIGHT = DIMENSIONS.index("height")


class Network(nn.Module):
    """Takes uint8 [B, channels, size, size] and distances [B], NaN if unknown; gives metres."""

    EPOCHS: int
    BATCH: int
    schedule = staticmethod(loop.constant)

    def adapt(self, images: ImageDataset) -> None:
        """Take any scaling from the images that it will learn from."""

    def loss(self, batch: Sample) -> torch.Tensor:
        raise NotImplementedError

    def optimizer(self) -> torch.optim.Optimizer:
        raise NotImplementedError


class PaperNetwork(Network):
    """It has no use for the distance."""

    EPOCHS, BATCH = 20, 100
    SIZES = 16, 512

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        if not self.SIZES[0] <= size <= self.SIZES[1]:
            raise UsageError(
                "the paper's network takes images of {} to {} pixels".format(*self.SIZES)
            )
        side = ((size - 4) // 2 - 4) // 2
        self.layers = nn.Sequential(
            *(nn.Conv2d(channels, 8, 5), nn.ReLU(inplace=True), nn.BatchNorm2d(8), nn.MaxPool2d(2)),
            *(nn.Conv2d(8, 16, 5), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()),
            *(nn.Linear(16 * side**2, 84), nn.ReLU(), nn.Linear(84, len(DIMENSIONS))),
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: torch.Tensor, distances: torch.Tensor) -> torch.Tensor:
        return self.layers(images / 255)

    def loss(self, batch: Sample) -> torch.Tensor:
        return F.mse_loss(self(batch.image, batch.distance), batch.dimensions)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


class FramedNetwork(Network):
    """Reads proportions from the body cut out at one size, and scale from the size of the cut.

    Its outputs are the logarithms of the dimensions over that scale, standardized. Where the
    distance is unknown, it uses its own guess.
    """

    EPOCHS, BATCH = 20, 128
    SIDE, PATCH, WIDTHS, HIDDEN = 128, 4, (16, 32, 64, 32), 192
    JITTER = 0.01  # of the cut in training, as a share of the height
    GUESS_WEIGHT = 0.05
    schedule = staticmethod(loop.warm_up_and_decay)

    means: torch.Tensor
    spreads: torch.Tensor
    units: torch.Tensor

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs = channels * self.PATCH**2
        for index, width in enumerate(self.WIDTHS):
            window = (3, 2, 1) if index else (1, 1, 0)
            layers += (
                nn.Conv2d(inputs, width, *window, bias=False),
                nn.BatchNorm2d(width),
                nn.SiLU(),
            )
            inputs = width
        self.eyes = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        side = self.SIDE // self.PATCH >> len(self.WIDTHS) - 1
        self.gather, self.norm = nn.Linear(inputs * side**2, self.HIDDEN), nn.LayerNorm(self.HIDDEN)
        self.guess = nn.Sequential(
            nn.Linear(self.HIDDEN + channels, 32), nn.SiLU(), nn.Linear(32, 1)
        )
        self.place, self.mix = (
            nn.Linear(2 + channels, self.HIDDEN),
            nn.Linear(self.HIDDEN, self.HIDDEN),
        )
        self.out = nn.Linear(self.HIDDEN, len(DIMENSIONS))
        for parameter in self.out.parameters():
            nn.init.zeros_(parameter)
        # Of the logarithms of: each dimension over the height, the height, the distance, and the
        # share of the image that the body spans. `units` are the dimensions' own spreads.
        self.register_buffer("means", torch.zeros(len(DIMENSIONS) + 3))
        self.register_buffer("spreads", torch.ones(len(DIMENSIONS) + 3))
        self.register_buffer("units", torch.ones(len(DIMENSIONS)))
        self.register_buffer("zoom", torch.zeros(()))  # 1 if sizes fall with the distance, else 0

    def adapt(self, images: ImageDataset) -> None:
        labels, distances = map(torch.from_numpy, (images.dimensions, images.distance[:, None]))
        camera, heights = images.scene.camera(0), labels[:, HEIGHT, None]
        self.zoom = torch.tensor(float(not camera.orthographic))
        shares = heights * camera.intrinsics[0, 0] / camera.size / distances**self.zoom
        logarithms = torch.cat([labels / heights, heights, distances, shares], 1).log()
        self.means, self.spreads = logarithms.mean(0), logarithms.std(0, correction=0)
        self.spreads[: len(DIMENSIONS)].clamp_(min=0.01)
        self.units = labels.std(0, correction=0).clamp(min=0.001)

    def forward(self, images: torch.Tensor, distances: torch.Tensor) -> torch.Tensor:
        return self._estimate(images, distances)[0]

    def loss(self, batch: Sample) -> torch.Tensor:
        metres, guess = self._estimate(batch.image, batch.distance)
        miss = (guess - batch.distance.log()).abs().mean() / self.spreads[-3].clamp(min=0.01)
        return ((metres - batch.dimensions).abs() / self.units).mean() + self.GUESS_WEIGHT * miss

    def optimizer(self) -> torch.optim.Optimizer:
        matrices = [layer.weight for layer in self.eyes if isinstance(layer, nn.Conv2d)]
        matrices += self.gather.weight, self.mix.weight
        others = [p for p in self.parameters() if all(p is not matrix for matrix in matrices)]
        dtype = fast_type(self.means.device)
        return Muon(matrices, others, rates=(0.02, 0.002), decay=0.05, dtype=dtype)

    def _estimate(
        self, images: torch.Tensor, distances: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The dimensions, and the logarithm of the distance that it guesses."""
        features, shares = self._see(images)
        ratios, (height, distance, share) = self.means[:-3], self.means[-3:]
        scales = self.spreads.clamp(min=0.01)
        sizes = (shares - share) / scales[-1]
        guess = self.guess(torch.cat([features, sizes], 1))[:, 0] - self.zoom * sizes[:, 0]
        guess = distance + self.spreads[-2] * guess
        far = torch.where(distances.isnan(), guess, distances.log()) - distance
        tall = shares[:, 0] - share + self.zoom * far
        hidden = features + self.place(
            torch.column_stack([tall / scales[-3], far / scales[-2], sizes])
        )
        outputs = self.out(F.silu(hidden + self.mix(F.silu(hidden))))
        return (outputs * scales[:-3] + ratios + (height + tall)[:, None]).exp(), guess

    def _see(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Features [B, HIDDEN], and the log of each cut's share of its image [B, channels]."""
        count, channels, size, _ = images.shape
        flat, cells = images.flatten(0, 1), self.SIDE // self.PATCH
        places = locate(flat)
        if self.training:
            places += places[:, 2:] * torch.empty_like(places).uniform_(-self.JITTER, self.JITTER)
        dtype = fast_type(images.device) if self.training else torch.float32
        cuts = cut_out(flat, places, self.SIDE).sub_(BACKGROUND).mul_(-1 / 64).to(dtype)
        patches = cuts.view(count, channels, cells, self.PATCH, cells, self.PATCH)
        patches = patches.permute(0, 2, 4, 1, 3, 5).flatten(3).permute(0, 3, 1, 2)
        with torch.autocast(images.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            features = self.gather(self.eyes(patches).permute(0, 2, 3, 1).flatten(1))
        return self.norm(features.float()), (places[:, 2].view(count, channels) / size).log()


ARCHITECTURES: dict[str, type[PaperNetwork | FramedNetwork]] = {
    "default": FramedNetwork,
    "paper": PaperNetwork,
}


def architecture(name: str) -> type[PaperNetwork | FramedNetwork]:
    if name not in ARCHITECTURES:
        raise UsageError(f"unknown network {name!r}: choose {' or '.join(ARCHITECTURES)}")
    return ARCHITECTURES[name]


def fast_type(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it, since emulating it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
