"""SMPL-family files and smplx layers as body models."""

import shutil
import sys
import types

import numpy as np
import pytest
import smplx
import torch

import fastbody
import standins
from fastbody.bodies.skeleton import SEXES
from fastbody.render.look import BACKGROUND
from helpers import run
from standins import stand_in, write_npz, write_python2_pickle

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # smplx opening old pickles

OFFICIAL = "basicModel_f_lbs_10_207_0_v1.0.0.pkl", "basicmodel_m_lbs_10_207_0_v1.0.0.pkl"
TOLERANCE = 1e-5  # 0.01 mm


@pytest.fixture(scope="module")
def smpl_folder(tmp_path_factory):
    """SMPL as its archive unpacks."""
    folder = tmp_path_factory.mktemp("SMPL_python_v.1.0.0")
    for sex, name in zip(SEXES, OFFICIAL, strict=True):
        write_python2_pickle(folder / "smpl/models" / name, stand_in("smpl", sex))
        for litter in (folder / "__MACOSX/models" / name, folder / "smpl/models" / f"._{name}"):
            litter.parent.mkdir(parents=True, exist_ok=True)
            litter.write_bytes(b"\0\5\26\7")
    return folder


@pytest.fixture(scope="module")
def smplx_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("models") / "smplx/SMPLX_NEUTRAL.npz"
    return write_npz(file, stand_in("smplx", "female", 400))


def layer_of(kind, file, **options):
    """smplx's own reading of a file. It needs chumpy's classes, which are gone again afterwards."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("chumpy", "chumpy.ch", "chumpy.reordering"):
            module = types.SimpleNamespace(Ch=standins.Ch, Select=standins.Select, __path__=[])
            patch.setitem(sys.modules, name, module)
        return kind(str(file), ext=file.suffix[1:], **options).requires_grad_(False)


def assert_same_bodies(model, layer, sex):
    generator = torch.Generator().manual_seed(0)
    betas = 6 * torch.rand(3, layer.num_betas, generator=generator) - 3
    pose = 0.4 * torch.randn(3, len(layer.parents), 3, generator=generator)
    names = {"global_orient": 1, "body_pose": 23 if len(layer.parents) == 24 else 21}
    if len(layer.parents) == 55:
        names |= {"jaw_pose": 1, "leye_pose": 1, "reye_pose": 1}
    if len(layer.parents) > 24:
        names |= {"left_hand_pose": 15, "right_hand_pose": 15}
    parts = (part.flatten(1) for part in pose.split(list(names.values()), dim=1))
    theirs = layer(betas=betas, return_full_pose=True, **dict(zip(names, parts, strict=True)))
    ours = fastbody.make_bodies(betas, sex, theirs.full_pose, model=model)
    assert (ours.vertices.cpu() - theirs.vertices).norm(dim=2).max() < TOLERANCE
    assert (ours.joints.cpu() - theirs.joints[:, : len(pose[0])]).norm(dim=2).max() < TOLERANCE
    assert np.array_equal(ours.faces.cpu(), layer.faces)


def test_an_unpacked_smpl_archive_matches_smplx(smpl_folder, device):
    model = fastbody.read_body_model(smpl_folder, device)
    assert (model.name, model.beta_count) == ("smpl", 10) and "chumpy" not in sys.modules
    for sex, name in enumerate(OFFICIAL):
        layer = layer_of(smplx.SMPL, smpl_folder / "smpl/models" / name, batch_size=3)
        assert_same_bodies(model, layer, sex)


@pytest.mark.parametrize(
    ("kind", "name", "components", "betas"),
    [
        (smplx.SMPL, "basicmodel_m_lbs_10_207_0_v1.1.0.pkl", 300, 300),
        (smplx.SMPLH, "SMPLH_male.pkl", 10, 10),
        (smplx.SMPLH, "male/model.npz", 16, 16),
        (smplx.SMPLX, "SMPLX_MALE.pkl", 20, 10),
    ],
)
def test_a_file_matches_smplx(tmp_path, device, kind, name, components, betas):
    family = kind.__name__.lower()
    arrays = stand_in(family, "male", components)
    if name.endswith("npz"):
        file = write_npz(tmp_path / name, arrays)
    else:
        file = write_python2_pickle(tmp_path / name, arrays, sliced=components == 10)
    model = fastbody.read_body_model(file, device)
    assert (model.name, model.beta_count, model.sexes) == (family, betas, (1,))
    layer = layer_of(kind, file, batch_size=3, num_betas=betas, use_pca=False)
    assert_same_bodies(model, layer, 1)


def test_smplx_loses_its_expressions_and_its_tallest_bodies_fit_the_frame(smplx_file, device):
    model = fastbody.read_body_model(smplx_file.parents[1], device)
    assert (model.name, model.beta_count, model.neutral) == ("smplx", 300, True)
    layer = layer_of(smplx.SMPLX, smplx_file, batch_size=3, num_betas=300, use_pca=False)
    assert_same_bodies(model, layer, None)

    bodies = fastbody.make_bodies([[5.0], [-5.0]], model=model)
    assert fastbody.measure_bodies(bodies)[:, 1].max() > 1.9
    assert (fastbody.render_bodies(bodies, [4])[:, 0, [0, -1]] == BACKGROUND).all()
    unmoved = fastbody.render_bodies(bodies, [4], camera=fastbody.Camera())
    assert (unmoved[:, 0, -1] != BACKGROUND).any()


def test_a_layer_is_a_body_model_and_keeps_its_relaxed_hands(tmp_path, device):
    file = write_npz(tmp_path / "SMPLH_MALE.npz", stand_in("smplh", "male"))
    betas = torch.linspace(-2, 2, 10)[None]
    results = []
    for kind in (smplx.SMPLH, smplx.SMPLHLayer):
        layer = layer_of(kind, file, gender="male").to(device)
        bodies = fastbody.make_bodies(betas, model=layer, device=device)
        assert (bodies.vertices - layer(betas=betas.to(device)).vertices).abs().max() < TOLERANCE
        assert bodies.sex.tolist() == [1]
        results.append(bodies.vertices)
    assert (results[0] - results[1]).abs().max() > 0.003


def test_two_layers_are_the_model_of_their_files(smpl_folder):
    layers = [
        layer_of(smplx.SMPL, smpl_folder / "smpl/models" / name, gender=sex)
        for sex, name in zip(SEXES, OFFICIAL, strict=True)
    ]
    assert fastbody.read_body_model(layers[::-1]).hash == fastbody.read_body_model(smpl_folder).hash
    with pytest.raises(fastbody.UsageError, match="must be female and male, not male and male"):
        fastbody.read_body_model(layers[1:] * 2)
    with pytest.raises(fastbody.UsageError, match="not Linear"):
        fastbody.read_body_model(torch.nn.Linear(1, 1))


@pytest.mark.parametrize("family", ["smpl", "smplh", "smplx"])
def test_every_family_measures_as_the_model_it_was_made_from(family, device):
    arrays = stand_in(family, "female")
    arrays["posedirs"] *= 0
    model = fastbody.BodyModel.from_arrays(family, arrays, None, device)
    bodies = fastbody.sample_bodies(8, population="uniform", model=model)
    built_in = fastbody.make_bodies(bodies.betas, 0, device=device)
    assert (fastbody.measure_bodies(bodies) - fastbody.measure_bodies(built_in)).abs().max() < 1e-3


def test_a_file_of_one_sex_makes_only_that_sex(smpl_folder, caplog):
    model = fastbody.read_body_model(smpl_folder / "smpl/models" / OFFICIAL[0])
    assert "every body is female" in caplog.text
    assert fastbody.sample_bodies(3, model=model).sex.tolist() == [0, 0, 0]
    with pytest.raises(fastbody.UsageError, match="female only"):
        fastbody.make_bodies([[0]], 1, model=model)
    with pytest.raises(fastbody.UsageError, match="needs a sex"):
        fastbody.make_bodies([[0]])


def test_poses_come_flat_or_without_the_hands():
    pose = 0.3 * torch.randn(2, 24, 3, generator=torch.Generator().manual_seed(0))
    pose[:, 22:] = 0
    bodies = fastbody.sample_bodies(2, pose=pose)
    for other in (pose.flatten(1), pose[:, :22], pose[:, :22].flatten(1).numpy()):
        assert torch.equal(bodies.in_pose(other).vertices, bodies.vertices)
    with pytest.raises(fastbody.UsageError, match=r"not \[2, 69\]"):
        bodies.in_pose(pose[:, 1:].flatten(1))


def test_the_uniform_population_draws_ten_coefficients_evenly():
    betas = fastbody.sample_bodies(4000, population="uniform", device="cpu").betas
    assert betas.shape == (4000, 10) and betas.abs().max() <= 3
    assert betas.histc(6, -3, 3).numpy() / betas.numel() == pytest.approx(1 / 6, abs=0.01)


def test_the_papers_dataset_is_made_previewed_and_exported(smpl_folder, tmp_path):
    options = "--n", 4, "--body-model", smpl_folder, "--population", "uniform"
    assert run("synth", *options, cwd=tmp_path).returncode == 0
    path = tmp_path / "bodies.zarr"
    dataset = fastbody.open_dataset(path)
    assert dataset.attributes["body_model"] == "smpl" and dataset["betas"].shape == (4, 10)

    renamed = tmp_path / "smpl"
    renamed.mkdir()
    for sex, name in zip(SEXES, OFFICIAL, strict=True):
        shutil.copy(smpl_folder / "smpl/models" / name, renamed / f"SMPL_{sex.upper()}.pkl")
    model = fastbody.read_body_model(renamed)
    bodies = fastbody.make_bodies(dataset.read("betas"), dataset.read("sex"), model=model)
    assert np.allclose(fastbody.measure_bodies(bodies).cpu(), dataset.read("dimensions"))
    assert np.array_equal(fastbody.render_bodies(bodies[0]).cpu(), dataset["image"][:1, :3])

    plain = fastbody.preview_dataset(path)
    assert fastbody.preview_dataset(path, body_model=model).height > plain.height
    with pytest.raises(fastbody.UsageError, match="--body-model"):
        fastbody.export_dataset(path, tmp_path / "out")
    with pytest.raises(fastbody.UsageError, match="not with this anny"):
        fastbody.export_dataset(path, tmp_path / "out", body_model=fastbody.load_body_model())
    assert fastbody.export_dataset(path, tmp_path / "out", body_model=model) == 4
