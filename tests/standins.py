"""Files in the layouts of SMPL, SMPL+H and SMPL-X, made from the built-in model."""

import pickle
import struct

import numpy as np
from scipy import sparse

from fastbody.bodies.model import builtin_arrays
from fastbody.bodies.skeleton import BODY_JOINTS, PARENTS, Joint

SMPLX_VERTICES = 10475  # smplx looks its landmarks up by number


def stand_in(family, sex, components=10):
    """The arrays of a "smpl", "smplh" or "smplx" model, with pose blend shapes."""
    arrays = builtin_arrays(sex)
    rng = np.random.default_rng(len(sex))
    if family == "smplx":
        _split_faces(arrays, SMPLX_VERTICES - len(arrays["v_template"]))
        arrays["v_template"] = arrays["v_template"] - np.float32([0, 0.14, 0])  # a higher origin
    parents = list(PARENTS) if family == "smpl" else _add_joints(arrays, family == "smplx", rng)
    arrays["kintree_table"] = np.array([parents, range(len(parents))]).astype(np.uint32)
    arrays["f"] = arrays["f"].astype(np.uint32)

    def smooth(count):
        waves = np.sin(arrays["v_template"] @ rng.normal(0, 5, (3, 3 * count)).astype(np.float32))
        return 0.002 * waves.reshape(-1, 3, count)

    arrays["shapedirs"] = np.dstack([arrays["shapedirs"], smooth(components)])[..., :components]
    arrays["posedirs"] = smooth(9 * (len(parents) - 1))
    return arrays


def _split_faces(arrays, count):
    """Put a vertex in the middle of the first `count` faces."""
    split, first = arrays["f"][:count], len(arrays["v_template"])
    for key in ("v_template", "shapedirs", "weights"):
        arrays[key] = np.concatenate([arrays[key], arrays[key][split].mean(1)])
    arrays["J_regressor"] = np.pad(arrays["J_regressor"], ((0, 0), (0, count)))
    middles = first + np.arange(count)
    fans = [np.stack([split[:, k - 1], split[:, k], middles], axis=1) for k in range(3)]
    arrays["f"] = np.concatenate([arrays["f"][count:], *fans])


def _add_joints(arrays, face, rng):
    """Give each hand five fingers of three joints, and perhaps the head a jaw and two eyes."""
    parents = [*PARENTS[:BODY_JOINTS], *[Joint.HEAD] * 3 * face]
    origins = [*range(BODY_JOINTS), *[Joint.HEAD] * 3 * face]
    for hand in (Joint.LEFT_HAND, Joint.RIGHT_HAND):
        for bone in range(15):
            parents.append(len(parents) - 1 if bone % 3 else PARENTS[hand])
            origins.append(hand)
    arrays["weights"] = arrays["weights"][:, origins] / np.bincount(origins)[origins]
    arrays["J_regressor"] = arrays["J_regressor"][origins]
    for side in "lr":
        arrays[f"hands_components{side}"] = np.eye(45)
        arrays[f"hands_mean{side}"] = rng.normal(0, 0.2, 45)
    if face:
        arrays["lmk_faces_idx"], arrays["lmk_bary_coords"] = np.arange(51), np.ones((51, 3)) / 3
        arrays["joint2num"] = np.array({"Pelvis": 0})  # a pickled dictionary
    return parents


class Ch:
    """Keeps its array as `chumpy.ch.Ch` does, and shows smplx as much of it as smplx needs."""

    def __init__(self, x):
        self.x, self._dirty_vars, self._itr = x, {"x"}, None

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.x, dtype)

    def __getitem__(self, index):
        return np.asarray(self)[index]

    @property
    def shape(self):
        return np.asarray(self).shape


class Select(Ch):
    """The slice [..., :count] of a `Ch`, as `chumpy.reordering.Select` keeps it."""

    def __init__(self, whole, count):
        chosen = np.arange(whole.size).reshape(whole.shape)[..., :count]
        self.a, self.idxs, self.preferred_shape = Ch(whole), chosen.ravel(), chosen.shape

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.a, dtype).ravel()[self.idxs].reshape(self.preferred_shape)


class _Python2Pickler(pickle._Pickler):
    """Writes text and bytes as one type, and names classes by their modules of that time."""

    def save_string(self, value):
        content = value.encode("latin1") if isinstance(value, str) else value
        self.write(pickle.BINSTRING + struct.pack("<i", len(content)) + content)

    def save_global(self, value, name=None):
        module = {
            "Ch": "chumpy.ch",
            "Select": "chumpy.reordering",
            "csc_matrix": "scipy.sparse.csc",
            "_reconstruct": "numpy.core.multiarray",
            "set": "__builtin__",
        }.get(value.__name__, value.__module__)
        self.write(pickle.GLOBAL + f"{module}\n{value.__name__}\n".encode())

    dispatch = pickle._Pickler.dispatch | {str: save_string, bytes: save_string}


def write_python2_pickle(file, arrays, sliced=False):
    """Write `arrays` as SMPL's own files hold them: in chumpy's and SciPy's objects."""
    directions = arrays["shapedirs"].astype(float)
    wider = np.dstack([directions, directions + 1])
    content = arrays | {
        "shapedirs": Select(wider, directions.shape[2]) if sliced else Ch(directions),
        "J_regressor": sparse.csc_matrix(arrays["J_regressor"].astype(float)),
        "weights": np.asfortranarray(arrays["weights"]),
        "bs_style": "lbs",
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as stream:
        _Python2Pickler(stream, protocol=2).dump(content)
    return file


def write_npz(file, arrays):
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez(file, **arrays)
    return file
