import os
import struct

import numpy as np
import pytest
import trimesh

from fastbody.errors import UsageError
from fastbody.scans import reading
from fastbody.scans.files import find_scans
from fastbody.scans.reading import read_mesh
from fastbody.scans.soup import ScanError
from helpers import blob

POINTS = trimesh.creation.box([1, 2, 3]).vertices
QUADS = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
POLYGONS = {
    "quads": QUADS,
    "triangles first": [[0, 1, 3], [0, 3, 2], *QUADS[1:]],
    "quads first": [*QUADS[:-1], [1, 5, 7], [1, 7, 3]],
    "a pentagon": [[0, 1, 3, 2, 0], *QUADS[1:]],
}
FORMS = ("obj", "off", "text.ply", "little.ply", "big.ply")


def lines(rows, prefix=""):
    return "".join(prefix + " ".join(map(str, row)) + "\n" for row in rows)


def ply_header(encoding, points, faces, more=""):
    return (
        f"ply\nformat {encoding} 1.0\ncomment TextureFile lost.png\nelement vertex {points}\n"
        + lines("xyz", "property float ")
        + f"element face {faces}\nproperty list uchar int vertex_indices\n{more}end_header\n"
    ).encode()


def encode(form, points, faces):
    counted = [[len(face), *face] for face in faces]
    if form == "obj":
        return (lines(points, "v ") + lines([np.add(face, 1) for face in faces], "f ")).encode()
    if form == "off":
        return f"OFF\n{len(points)} {len(faces)} 0\n{lines(points)}{lines(counted)}".encode()
    if form == "text.ply":
        return ply_header("ascii", len(points), len(faces)) + lines([*points, *counted]).encode()
    if form.endswith("ply"):
        order, name = ("<", "little") if form == "little.ply" else (">", "big")
        rows = b"".join(struct.pack(f"{order}B{row[0]}i", *row) for row in counted)
        header = ply_header(f"binary_{name}_endian", len(points), len(faces))
        return header + np.asarray(points, order + "f").tobytes() + rows
    mesh = trimesh.Trimesh(points, faces, process=False)
    return mesh.export(file_type="stl_ascii").encode() if "." in form else mesh.export(None, form)


@pytest.fixture(params=[*FORMS, "stl", "text.stl", "glb"])
def form(request):
    return request.param


@pytest.fixture
def read(tmp_path):
    def read(suffix, content):
        path = tmp_path / f"scan.{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return trimesh.Trimesh(*read_mesh(path), process=False)

    return read


def assert_box(mesh):
    assert (mesh.volume, mesh.area) == pytest.approx((6, 22))


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_every_format_gives_the_same_triangles(read, form, case):
    mesh = blob(0, 1)
    found = read(case(form), encode(form, mesh.vertices, mesh.faces))
    np.testing.assert_allclose(found.triangles, mesh.triangles, atol=1e-7)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("polygons", POLYGONS)
def test_polygons_become_triangles(read, form, polygons):
    assert_box(read(form, encode(form, POINTS, POLYGONS[polygons])))


@pytest.mark.parametrize("form", ["obj", "off", "text.ply", "text.stl"])
def test_text_as_other_programs_save_it(read, form):
    plain = encode(form, POINTS, trimesh.geometry.triangulate_quads(QUADS))
    for content in (plain.replace(b"\n", b"\r\n"), plain.rstrip(), plain + b"\n\n"):
        assert_box(read(form, content))
    assert_box(read(form, b"\xef\xbb\xbf" + plain))


def test_comments_and_names_need_not_be_utf_8(read):
    name, triangles = "Müller".encode("cp1252"), trimesh.geometry.triangulate_quads(QUADS)
    for form in ("text.ply", "little.ply"):
        assert_box(read(form, encode(form, POINTS, QUADS).replace(b"lost", name)))
    assert_box(read("obj", b"# " + name + b"\n" + encode("obj", POINTS, QUADS)))
    off = encode("off", POINTS, QUADS).replace(b"OFF\n", b"OFF\n# " + name + b"\n\n# 1 2\n")
    assert_box(read("off", off))
    stl = encode("text.stl", POINTS, triangles).replace(b"solid", b"solid " + name)
    assert_box(read("stl", stl))


@pytest.mark.parametrize("polygons", POLYGONS)
def test_binary_ply_with_texture_lists_colours_and_a_last_newline(read, polygons):
    faces, more = POLYGONS[polygons], "property list uchar float texcoord\nproperty uchar red\n"
    content = ply_header("binary_little_endian", 8, len(faces), more)
    content += POINTS.astype("<f").tobytes()
    for face in faces:
        size = len(face)
        content += struct.pack(f"<B{size}iB{2 * size}fB", size, *face, 2 * size, *face, *face, 9)
    assert_box(read("ply", content + b"\n"))


def test_off_with_colours_and_its_counts_on_the_first_line(read):
    faces = [[len(face), *face, 0.5, 0.5, 0.5] for face in POLYGONS["quads first"]]
    assert_box(read("off", f"COFF 8 7 12\n{lines(np.c_[POINTS, POINTS])}\n{lines(faces)}"))


def test_binary_stl_that_begins_like_text_or_is_padded(read):
    content = encode("stl", POINTS, trimesh.geometry.triangulate_quads(QUADS))
    assert_box(read("stl", b"solid" + content[5:]))
    assert_box(read("stl", content + b"\0\0"))


@pytest.mark.parametrize("corner", ["{0}//{0}", "{0}/{1}", "{0}/{1}/{0}", "{2}", "{2}/-1/-1"])
def test_obj_seams_groups_and_missing_materials_leave_one_closed_mesh(read, corner):
    text = "mtllib lost.mtl\n" + lines(np.c_[POINTS, POINTS > 0], "v ")
    text += "vt 0 0\n" * 24 + "vn 0 0 1\n" * 8
    for number, quad in enumerate(QUADS):
        corners = (corner.format(v + 1, 4 * number + k + 1, v - 8) for k, v in enumerate(quad))
        text += f"g side{number}\nusemtl skin{number}\nf\t{' '.join(corners)} # well-made\n"
    mesh = read("obj", text)
    assert_box(mesh)
    assert mesh.is_watertight


def test_text_ply_with_normals_texture_lists_and_edges(read):
    faces = POLYGONS["quads first"]
    more = "property list uchar float texcoord\nelement edge 1\nproperty int vertex1\n"
    header = ply_header("ascii", 8, len(faces), more)
    header = header.replace(b"property float x", b"property float nx\nproperty float x")
    rows = [[len(face), *face, 2 * len(face), *face, *face] for face in faces]
    assert_box(read("ply", header + lines([*np.c_[np.ones(8), POINTS], *rows, [3]]).encode()))


def test_decimal_commas_and_utf_16_are_refused(read):
    text = encode("obj", POINTS, QUADS).decode()
    with pytest.raises(ScanError, match="no numbers"):
        read("obj", text.replace(".", ","))
    with pytest.raises(ScanError, match="no mesh"):
        read("obj", text.encode("utf-16"))


def test_negative_obj_indices_count_from_the_latest_vertex(read):
    sides = (lines(POINTS[quad], "v ") + "f -4 -3 \\\n -2 -1\n" for quad in QUADS)
    assert_box(read("obj", "".join(sides)))


def test_glb_nodes_place_each_copy(read):
    mesh, scene = blob(0, 1), trimesh.Scene()
    outer = trimesh.transformations.compose_matrix([2, 2, 2], None, [0.3, 1, 2], [1, 2, 3])
    inner = trimesh.transformations.translation_matrix([0, 1, 0])
    scene.add_geometry(mesh, node_name="outer", geom_name="skin", transform=outer)
    scene.graph.update("inner", "outer", matrix=inner, geometry="skin")
    scene.add_geometry(trimesh.PointCloud(POINTS))
    found = read("glb", scene.export(file_type="glb"))
    wanted = mesh.copy().apply_transform(outer) + mesh.copy().apply_transform(outer @ inner)
    np.testing.assert_allclose(found.bounds, wanted.bounds, atol=1e-6)
    assert found.volume == pytest.approx(16 * mesh.volume)


def test_a_mirroring_glb_node_keeps_its_faces_outward(read):
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box([1, 2, 3]), transform=np.diag([-1.0, 1, 1, 1]))
    assert_box(read("glb", scene.export(file_type="glb")))


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"", "empty"), (b" \n", "empty"), (b"<html>Not found</html>\n", None), (bytes(500), None)],
)
def test_empty_and_foreign_files_are_refused(read, form, content, reason):
    with pytest.raises(ScanError, match=reason):
        read(form, content)


def test_cut_off_files_are_refused(read, form):
    mesh = blob(0, 1)
    content = encode(form, mesh.vertices, mesh.faces[mesh.faces.max(1).argsort()])
    for size in range(7, len(content) * 96 // 100, len(content) // 23):
        with pytest.raises(ScanError):
            read(form, content[:size].rstrip(b"\n"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("polygons", ["quads", "triangles first"])
def test_files_of_polygons_that_lack_their_end_are_refused(read, form, polygons):
    content = encode(form, POINTS, POLYGONS[polygons])
    # Without a count, OBJ cannot show that whole faces are gone.
    for lost in (5, 7) if form == "obj" else (3, 5, 10, 17):
        with pytest.raises(ScanError, match="cut off"):
            read(form, content[:-lost])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nan_is_refused_only_where_a_face_uses_it(read, form, value):
    mesh = blob(0, 1)
    if form == "glb":  # trimesh will not write it
        content = encode(form, mesh.vertices, mesh.faces)
        content = content.replace(
            mesh.vertices[7].astype("f").tobytes(), struct.pack("f", value) * 3
        )
    else:
        points = np.r_[mesh.vertices, [[value] * 3]]
        assert np.isfinite(read(form, encode(form, points, mesh.faces)).vertices).all()
        points[7, 1] = value
        content = encode(form, points, mesh.faces)
    with pytest.raises(ScanError, match="NaN"):
        read(form, content)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("index", [8, -1, -20])
def test_a_face_that_names_no_vertex_is_refused(read, form, index):
    with pytest.raises(ScanError):
        read(form, encode(form, POINTS, [*QUADS, [0, 1, 2, index]]))


@pytest.mark.parametrize("form", [*FORMS, "glb"])
def test_point_clouds_are_called_that(read, form):
    cloud = trimesh.PointCloud(POINTS).export(None, form) if form == "glb" else None
    with pytest.raises(ScanError, match="point cloud"):
        read(form, cloud or encode(form, POINTS, []))


def test_the_size_limits_hold_before_anything_is_parsed(read, form, monkeypatch):
    assert reading.MOST_FACES >= 10_000_000
    mesh = blob(0, 1)
    content = encode(form, mesh.vertices, mesh.faces)
    monkeypatch.setattr(reading, "MOST_FACES", 80)
    assert len(read(form, content).faces) == 80
    monkeypatch.setattr(reading, "MOST_FACES", 79)
    monkeypatch.delattr(reading, "_parse")
    with pytest.raises(ScanError, match="80 faces, past the limit of 79"):
        read(form, content)
    monkeypatch.setattr(reading, "MOST_BYTES", len(content) - 1)
    with pytest.raises(ScanError, match="the file is past the limit"):
        read(form, content)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_scans_are_found_in_nested_folders_among_other_files(tmp_path):
    scans = ["=1+1.obj", "a.PLY", "b.obj/c [1].Stl", "visit 2/deep/Müller.v2.glb", "z.off"]
    touch(tmp_path, *scans, "a.mtl", "a.png", "obj", "._a.PLY", ".trash/old.obj", "visit 2/x.csv")
    assert list(find_scans(tmp_path).items()) == [(name, tmp_path / name) for name in scans]
    assert list(find_scans([str(tmp_path / "a.PLY"), tmp_path / "a.PLY"])) == ["a.PLY"]


def test_names_keep_the_folders_that_tell_them_apart(tmp_path):
    touch(tmp_path, "one/a.obj", "two/a.obj", "two/b.obj")
    names = list(find_scans([tmp_path / "one", tmp_path / "two"]))
    assert names == ["one/a.obj", "two/a.obj", "two/b.obj"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_circles_and_pipes_are_passed_over_and_a_broken_link_gets_a_reason(tmp_path):
    touch(tmp_path, "in/a.obj")
    (tmp_path / "in/up").symlink_to(tmp_path)
    (tmp_path / "gone.ply").symlink_to(tmp_path / "nowhere")
    os.mkfifo(tmp_path / "pipe.obj")
    found = find_scans(tmp_path)
    assert list(found) == ["gone.ply", "in/a.obj"]
    with pytest.raises(ScanError, match="cannot be read"):
        read_mesh(found["gone.ply"])


def test_a_locked_folder_is_named_and_passed_over(tmp_path, monkeypatch, caplog):
    touch(tmp_path, "a.obj", "locked/b.obj")
    monkeypatch.setattr(os, "access", lambda path, mode: path.name != "locked")  # even for root
    assert list(find_scans(tmp_path)) == ["a.obj"]
    assert "locked: permission denied" in caplog.text


@pytest.mark.parametrize(
    ("name", "message"), [("lost", "does not exist"), ("a.txt", "no scan file"), ("", "no scans")]
)
def test_paths_without_scans_are_wrong_usage(tmp_path, name, message):
    touch(tmp_path, "a.txt")
    with pytest.raises(UsageError, match=message):
        find_scans(tmp_path / name)
