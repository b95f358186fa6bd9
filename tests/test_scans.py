"""Whole bodies, from files to rows."""

import numpy as np
import pandas as pd
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

import fastbody
from bench import scanner
from bench.peers import descriptors as peer
from fastbody.bodies.skeleton import Joint
from fastbody.devices import resolve_device
from fastbody.scans.clutter import drop_floor
from fastbody.scans.descriptors import describe
from fastbody.scans.names import FEATURES, MEASURES, PARTS, PROFILES, Region
from fastbody.scans.preparing import prepare
from fastbody.scans.segmenting import segment
from fastbody.scans.soup import Soup
from fastbody.scans.synthetic import scanner_pose
from helpers import body_mesh, run

TAPES = [name for name in MEASURES if "tape" in name]
VOLUMES = [name for name in FEATURES if "volume" in name]
GIRTHS = [name for name in FEATURES if "circumference" in name]
CURVATURES = [name for name in FEATURES if "curvature" in name]
# Millimetres, in the order of DIMENSIONS: ANSUR II's allowable errors, and 15 where it has none.
ALLOWED = 14, 6, 10, 15, 12, 15, 15, 12


@pytest.fixture(scope="module")
def people():
    """From a BMI of 17 to 50."""
    return scanner.subjects(8, seed=5)


@pytest.fixture(scope="module")
def clean(people):
    """A closed scan in metres, with +y up."""
    mesh = body_mesh(people[2].in_pose(scanner_pose()))
    return scanner.fuse(mesh.vertices, mesh.faces, 0.004, 15_000)


def rows_of(job, meshes, folder, **options):
    for name, mesh in meshes.items():
        mesh.export(folder / (name if "." in name else f"{name}.ply"))
    table = job(folder, **options)
    return table.set_index(table.scan.str.removesuffix(".ply"))


def cut_up(mesh, device):
    return segment([prepare(mesh.vertices, mesh.faces)], resolve_device(device))


def test_generated_scans_are_segmented_and_measured(people, device, tmp_path):
    made = [scanner.scan(people[number], [5, number]) for number in range(len(people))]
    for scan in made:
        found = cut_up(scan.mesh, device)
        assert scanner.misplaced_share(scan, found) < 0.02
        assert (found.findings[0].axes * scan.axes).sum(1).min() > 0.99
    meshes = {str(number): scan.mesh for number, scan in enumerate(made)}
    table = rows_of(fastbody.measure_scans, meshes, tmp_path, device=device)
    assert list(table.units) == [scan.unit for scan in made]
    errors = table[list(MEASURES[:8])].to_numpy() - fastbody.measure_bodies(people).numpy()
    assert (1000 * np.abs(errors).mean(0) < ALLOWED).all()


def test_public_meshes_give_their_heights_and_volumes(outside_data, device):
    known = {
        "kinect_scan.stl": ("mm", "z+", 1.734, 63.15),
        "mean_male.obj": ("m", "y+", 1.789, 79.57),
        "mean_female.obj": ("m", "y+", 1.662, 67.85),
        "mean_t_pose.obj": ("m", "y+", 1.720, 73.99),
        "mhr.ply": ("cm", "y+", 1.730, 70.47),
        "smplx_body.obj": ("m", "y+", 1.721, 76.05),
        "mannequin.glb": ("m", "y+", 1.806, None),  # its pieces overlap
    }
    table = fastbody.describe_scans(outside_data / "meshes", device=device).set_index("scan")
    for name, (unit, up, height, litres) in known.items():
        row = table.loc[name]
        assert (row.status, row.units, row.up) == ("ok", unit, up)
        assert row.facing == ("x+" if "kinect" in name else "z+")
        assert row.height_m == pytest.approx(height, abs=0.004)
        assert litres is None or 1000 * row[VOLUMES].sum() == pytest.approx(litres, rel=0.005)
        assert row.left_leg_volume_m3 == pytest.approx(row.right_leg_volume_m3, rel=0.1)


def test_no_side_of_a_dense_body_is_taken_for_a_floor(people):
    for number in range(len(people)):
        mesh = body_mesh(people[number].in_pose(scanner.stance(np.random.default_rng(number))))
        dense = mesh.subdivide()
        for seed in range(3):  # the order of the faces decides which planes are tried
            soup = Soup.welded(dense.vertices, np.random.default_rng(seed).permutation(dense.faces))
            assert drop_floor(soup) is soup


def test_left_is_the_subjects_left(clean, device, tmp_path):
    vertices = clean.vertices.copy()
    shin = (vertices[:, 0] > 0) & (vertices[:, 1] < clean.bounds[0, 1] + 0.4)
    vertices[shin] += 0.006 * clean.vertex_normals[shin]
    turned = trimesh.Trimesh(vertices * [-1, 1, -1], clean.faces)
    row = rows_of(fastbody.measure_scans, {"a": turned}, tmp_path, device=device).iloc[0]
    assert row.facing == "z-"
    assert row.left_calf_tape_m - row.right_calf_tape_m == pytest.approx(
        2 * np.pi * 0.006, abs=0.006
    )


def test_descriptors_agree_with_trimesh(clean, device):
    parts = cut_up(clean, device).parts
    ours = pd.Series(describe(parts)[0].cpu().numpy(), FEATURES)
    theirs = peer.describe(peer.Handout.of(parts))
    assert ours[VOLUMES].sum() == pytest.approx(clean.volume, rel=0.005)
    for part in (*PARTS, "head"):
        region = Region[part.upper()]
        assert ours[f"{part}_area_m2"] == pytest.approx(theirs.areas[region], rel=1e-4)
        assert ours[f"{part}_volume_m3"] == pytest.approx(theirs.volumes[region], rel=0.002)
        whole = range(8, 10) if part == "trunk" else range(6, 16)  # no cut opens these sections
        for kind, profile in enumerate(PROFILES * (part != "head")):
            levels = list(range(16) if "curvature" in profile else whole)
            values = ours[[f"{part}_{profile.format(f'{level:02}')}" for level in levels]]
            assert np.allclose(values, theirs.profiles[region, kind, levels], 0.002, 1e-4), profile


def test_frame_unit_format_and_winding_change_nothing(clean, device, tmp_path):
    turn = Rotation.random(rng=1).as_matrix()
    flipped = np.random.default_rng(0).random((len(clean.faces), 1)) < 0.3
    meshes = {
        "clean": clean,
        "turned.stl": trimesh.Trimesh(1000 * clean.vertices @ turn + 700, clean.faces),
        "inches.obj": trimesh.Trimesh(clean.vertices[:, [2, 0, 1]] / 0.0254, clean.faces),
        "cm.glb": clean.copy().apply_scale(100),
        "flipped.off": trimesh.Trimesh(
            clean.vertices, np.where(flipped, clean.faces[:, ::-1], clean.faces)
        ),
    }
    table = rows_of(fastbody.describe_scans, meshes, tmp_path, device=device)
    assert list(table.units[list(meshes)]) == ["m", "mm", "inch", "cm", "m"]
    columns = GIRTHS + VOLUMES
    assert np.allclose(table[columns], table.loc[["clean"], columns], rtol=0.005, atol=0)


def test_floors_noise_holes_and_inner_surfaces_change_little(people, clean, device, tmp_path):
    rng, (low, _) = np.random.default_rng(2), clean.bounds
    wall = trimesh.creation.box((2, 2.2, 0.01)).apply_translation([0, low[1] + 1.1, -0.6])
    inner = trimesh.creation.icosphere(2, 0.05).apply_translation(clean.center_mass)
    meshes = {
        "clean": clean,
        "floor": clean + scanner.floor(low[1], 3),
        "turntable": clean + scanner.turntable(low[1], 0.5, 0.1),
        "room": clean + scanner.floor(low[1], 2) + wall,
        "noise": scanner.with_noise(clean, rng),
        "holes": scanner.with_holes(clean, rng),
        "inner": clean + inner,
    }
    tapes = rows_of(fastbody.measure_scans, meshes, tmp_path, device=device)[TAPES]
    assert ((tapes - tapes.loc["clean"]).abs() < np.maximum(0.015 * tapes, 0.003)).all(axis=None)
    table = rows_of(fastbody.describe_scans, {}, tmp_path, device=device)
    assert np.allclose(table[VOLUMES], table.loc[["clean"], VOLUMES], rtol=0.015, atol=0)
    spread = pd.DataFrame(fastbody.describe_bodies(people), columns=FEATURES)[CURVATURES].std()
    changes = (table[CURVATURES] - table.loc["clean", CURVATURES].astype(float)).abs() / spread
    assert (changes.mean(axis=1) < 0.5).all()


def test_synthetic_descriptors_mean_what_a_scans_do(people, clean, device, tmp_path):
    scanned = rows_of(fastbody.describe_scans, {"a": clean}, tmp_path, device=device).iloc[0]
    body = fastbody.make_bodies(people.betas[2:3], people.sex[2:3], device=device)
    made = pd.Series(fastbody.describe_bodies(body)[0].cpu().numpy(), FEATURES)
    assert np.allclose(made[VOLUMES], scanned[VOLUMES].astype(float), rtol=0.03)
    assert (made[GIRTHS] - scanned[GIRTHS]).abs().median() < 0.003


def test_what_is_no_standing_person_gets_a_reason_and_no_numbers(people, clean, device, tmp_path):
    seated = scanner_pose()
    seated[Joint.LEFT_HIP : Joint.RIGHT_HIP + 1, 0] = -np.pi / 2
    seated[Joint.LEFT_KNEE : Joint.RIGHT_KNEE + 1, 0] = np.pi / 2
    (_, low, _), (_, top, _) = clean.bounds
    middle = (low + top) / 2
    meshes = {
        "a cube": trimesh.creation.box((1.7, 1.7, 1.7)).subdivide().subdivide(),
        "a person": clean,
        "b pillar": trimesh.creation.capsule(1.3, 0.2),
        "seated": body_mesh(people[2].in_pose(seated)),
        "two people": clean + clean.copy().apply_translation([1.6, 0, 0]),
        "upper half": clean.slice_plane([0, middle, 0], [0, 1, 0], cap=True).apply_scale(2),
        "lower half": clean.slice_plane([0, middle, 0], [0, -1, 0]),
        "left half": clean.slice_plane([0, 0, 0], [1, 0, 0], cap=True),
        "front half": clean.slice_plane(clean.center_mass, [0, 0, 1]),
        "no head": clean.slice_plane([0, top - 0.25, 0], [0, -1, 0]),
        "no feet": clean.slice_plane([0, low + 0.12, 0], [0, 1, 0]),
    }
    table = rows_of(fastbody.describe_scans, meshes, tmp_path, device=device)
    assert list(table.index[table.status == "ok"]) == ["a person"]
    assert list(table.dropna(subset=FEATURES, how="all").index) == ["a person"]
    assert "two people" in table.status["two people"]
    alone = fastbody.describe_scans(tmp_path / "a person.ply", device=device)
    assert np.allclose(alone[GIRTHS], table.loc[["a person"], GIRTHS], rtol=0.002)


def test_a_scale_that_fits_no_unit_is_settled_by_a_height(clean, tmp_path):
    height = clean.extents[1]
    table = rows_of(fastbody.measure_scans, {"a": clean.copy().apply_scale(3)}, tmp_path)
    assert "--units" in table.status.item() and "--height" in table.status.item()
    settled = fastbody.measure_scans(tmp_path, height=height)
    assert settled.volume_m3.item() == pytest.approx(clean.volume, rel=0.01)
    assert "which no adult is" in fastbody.measure_scans(tmp_path, units="m").status.item()


def test_fused_thighs_give_an_estimated_inseam_and_say_so(people, tmp_path):
    pose = scanner_pose()
    pose[[Joint.LEFT_HIP, Joint.RIGHT_HIP], 2] = np.radians([-3, 3])
    mesh = body_mesh(people[6].in_pose(pose))
    fused = scanner.fuse(mesh.vertices, mesh.faces, 0.01, 5000)
    row = rows_of(fastbody.measure_scans, {"a": fused}, tmp_path).iloc[0]
    assert "the inseam is an estimate" in row.notes
    assert row.inseam_m == pytest.approx(fastbody.measure_bodies(people[6])[0, 2].item(), abs=0.02)


def test_the_commands_finish_the_good_scans_and_fail_for_the_rest(clean, tmp_path):
    (scans := tmp_path / "scans/day 1").mkdir(parents=True)
    clean.export(scans.parent / "=1+1.OBJ", "obj")
    (scans / "empty.ply").touch()
    (tmp_path / "dxa.csv").write_text("Scan;Sex;Weight_lb\n=1+1;F;150,0\nnobody;M;170\n")
    arguments = "features", "scans", "--labels", "dxa.csv", "--preview", "pictures"
    result = run(*arguments, cwd=tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "day 1/empty.ply: the file is empty" in result.stderr and "nobody" in result.stderr
    table = fastbody.open_table(tmp_path / "features.zarr")
    assert list(table.scan) == ["=1+1.OBJ", "day 1/empty.ply"] and table.status[0] == "ok"
    assert table.weight_kg[0] == pytest.approx(68.04, abs=0.01) and table.sex[0] == "female"
    pictures = [Image.open(file) for file in (tmp_path / "pictures").iterdir()]
    assert len(pictures) == 2 and max(len(p.getcolors(1 << 24)) for p in pictures) > 500
    assert "scans 2, ok 1, failed 1" in run("info", "features.zarr", cwd=tmp_path).stdout
    assert run(*arguments, cwd=tmp_path).returncode == 2  # it would replace the table

    result = run("measure", scans.parent / "=1+1.OBJ")
    header, row = result.stdout.splitlines()
    assert result.returncode == 0 and header.split(",")[2:26] == list(MEASURES)
    assert row.startswith("'=1+1.OBJ,ok,")
