"""The bodies and the distances that stages share."""

import numpy as np
import torch

import fastbody
from fastbody.devices import core_count

SEED = 2027
DISTANCES = np.array([4, 5, 6, 4.7, 5.7, 6.7])


def mixed_bodies(device: torch.device) -> fastbody.Bodies:
    count = 6000 if device.type == "cuda" else 256 * core_count()
    poses = fastbody.sample_bodies(1, device=device)
    both = torch.cat([poses.in_pose(pose).pose for pose in (0, 0, 1, 1)])
    return fastbody.sample_bodies(
        count, seed=SEED, pose=both.repeat(count // 4, 1, 1), device=device
    )


def peers_share(bodies: fastbody.Bodies) -> slice:
    """The peers get the first meshes only: enough for a steady rate."""
    return slice(min(len(bodies), 64 * core_count()))
