"""Finding model files, and refusing hostile or damaged ones."""

import os
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies
from scipy import sparse

import fastbody
from fastbody.bodies import smpl_files
from fastbody.bodies.model import builtin_arrays
from fastbody.bodies.pickles import to_array, unpickle
from fastbody.bodies.smpl_files import find_files, read_arrays
from helpers import run
from standins import write_npz, write_python2_pickle

TABLE = np.array([[0, 1.5, 0, -2], [3, 0, 0, 0], [0, 0, 0, 7]])


@pytest.fixture(scope="module")
def arrays():
    own = builtin_arrays("male")
    return own | {"shapedirs": own["shapedirs"][..., :2], "posedirs": own["posedirs"].astype("i1")}


def touch(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        (
            "x/SMPLX_FEMALE.npz x/SMPLX_FEMALE.pkl x/SMPLX_MALE.pkl x/SMPLX_NEUTRAL.npz",
            {"female": "x/SMPLX_FEMALE.npz", "male": "x/SMPLX_MALE.pkl"},
        ),
        (
            "female/model.npz male/model.npz neutral/model.npz LICENSE.txt",
            {"female": "female/model.npz", "male": "male/model.npz"},
        ),
        (
            "MANO_LEFT.pkl MANO_RIGHT.pkl SMPLH_female.pkl SMPLH_male.pkl",
            {"female": "SMPLH_female.pkl", "male": "SMPLH_male.pkl"},
        ),
        ("basicModel_neutral_lbs.pkl gmm_08.pkl", {"neutral": "basicModel_neutral_lbs.pkl"}),
        ("mine.PKL", {"neutral": "mine.PKL"}),
    ],
)
def test_a_folder_gives_its_models(tmp_path, present, expected):
    touch(tmp_path, present)
    assert find_files(tmp_path) == {sex: tmp_path / name for sex, name in expected.items()}


@pytest.mark.parametrize(
    ("present", "path", "message"),
    [
        ("", "nowhere", "nowhere does not exist"),
        ("smpl.zip", "smpl.zip", "unpack"),
        ("README", ".", "no .pkl or .npz"),
        ("smpl/SMPL_MALE.pkl smplx/SMPLX_MALE.npz", ".", "smpl/SMPL_MALE.pkl, smplx/SMPLX_MALE"),
        ("SMPL_MALE.pkl SMPL_NEUTRAL.pkl", ".", "several body models"),
    ],
)
def test_a_path_that_names_no_one_model_is_refused(tmp_path, present, path, message):
    touch(tmp_path, present)
    with pytest.raises(fastbody.UsageError, match=message):
        fastbody.read_body_model(tmp_path / path)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_arrays_come_out_of_every_protocol(protocol):
    forms = [TABLE, np.asfortranarray(TABLE), TABLE.astype(">f4")]
    forms += [kind(TABLE) for kind in (sparse.csc_matrix, sparse.csr_array, sparse.coo_matrix)]
    for form in unpickle(pickle.dumps(forms, protocol)):
        assert np.array_equal(to_array(form), TABLE)


def test_pickles_that_python_2_and_chumpy_wrote():
    """Each holds TABLE as an array, as a CSC matrix, as a `Ch`, and as a slice of a wider `Ch`."""
    files = sorted((Path(__file__).parent / "data").glob("python2_protocol*.pkl"))
    assert len(files) == 2
    for file in files:
        content = unpickle(file.read_bytes())
        for key in ("array", "sparse", "chumpy", "sliced"):
            assert np.array_equal(to_array(content[key]), TABLE), (file, key)


def test_a_sparse_regressor_inside_an_npz_is_read(tmp_path, arrays):
    boxed = np.array(sparse.csc_matrix(arrays["J_regressor"]), object)
    file = write_npz(tmp_path / "model.npz", arrays | {"J_regressor": boxed})
    assert np.array_equal(read_arrays(file)["J_regressor"], arrays["J_regressor"])


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("suffix", [".pkl", ".npz"])
@pytest.mark.parametrize("way", ["mkdir", "exec", "numpy"])
def test_a_hostile_file_is_refused_and_nothing_runs(tmp_path, arrays, suffix, way):
    proof, file = tmp_path / "ran.npy", tmp_path / f"model{suffix}"
    call = {
        "mkdir": Call(os.mkdir, str(proof)),
        "exec": Call(exec, f"open({str(proof)!r}, 'w').close()"),
        "numpy": Call(np.save, str(proof), [1]),
    }[way]
    if suffix == ".npz":
        write_npz(file, arrays | {"weights": np.array(call)})
    else:
        file.write_bytes(pickle.dumps(arrays | {"extra": call}))
    with pytest.raises(fastbody.FastbodyError, match=rf"model\{suffix}.*asks to run"):
        fastbody.read_body_model(file)
    assert not proof.exists()
    np.load(file, allow_pickle=True)["weights"]
    assert proof.exists()  # an ordinary reader does run it


def test_the_command_explains_a_hostile_file_and_leaves_nothing(tmp_path):
    (tmp_path / "bad.pkl").write_bytes(pickle.dumps(Call(os.mkdir, "ran")))
    result = run("synth", "--body-model", "bad.pkl", cwd=tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "cannot read body model bad.pkl: it asks to run 'posix.mkdir'" in result.stderr
    assert [entry.name for entry in tmp_path.iterdir()] == ["bad.pkl"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut short"),
        (b"<html>Sign in</html>", "not a pickle"),
        (b"PK\3\4", "not a zip file"),
        (pickle.dumps([1]), "no dictionary"),
        (pickle.dumps({}), "no 'v_template'"),
        (pickle.dumps({"f": np.array(["a", "b"])}), "'f': it holds other things than numbers"),
        (pickle.dumps({"f": Call(np.ndarray, (1,), "O", b"AAAAAAAA")}), "not an array"),
        (pickle.dumps({"f": sparse.coo_matrix((10**6, 10**6))}), "more than 134,217,728 values"),
        (pickle.BYTEARRAY8 + struct.pack("<Q", 2**40), "cut short"),
        (pickle.NONE + pickle.LONG_BINPUT + b"\xff" * 4, "cut short"),
        (pickle.NONE * 2_000_000, "far more objects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(tmp_path, content, message):
    (tmp_path / "model.pkl").write_bytes(content)
    with pytest.raises(fastbody.FastbodyError, match=rf"model\.pkl: .*{message}"):
        fastbody.read_body_model(tmp_path / "model.pkl")


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("f", lambda faces: faces + 1, "missing vertex"),
        ("v_template", lambda points: 1000 * points, "not in metres"),
        ("v_template", lambda points: points[:, [1, 0, 2]], r"\+y up"),
        ("weights", lambda weights: 0 * weights, "do not sum to 1"),
        ("shapedirs", lambda shapes: np.nan * shapes, "not finite"),
        ("posedirs", lambda shapes: shapes[..., :93], "'posedirs' is"),
        ("kintree_table", lambda table: table.astype(str), "not a table of numbers"),
    ],
)
def test_arrays_that_are_no_model_are_refused(tmp_path, arrays, key, change, message):
    file = write_npz(tmp_path / "model.npz", arrays | {key: change(arrays[key])})
    with pytest.raises(fastbody.FastbodyError, match=rf"model\.npz: .*{message}"):
        fastbody.read_body_model(file)


def test_size_limits(tmp_path, monkeypatch):
    with (tmp_path / "large.pkl").open("wb") as stream:
        stream.truncate(smpl_files.MOST_BYTES + 1)
    with pytest.raises(fastbody.FastbodyError, match="the limit is 1,024 MiB"):
        read_arrays(tmp_path / "large.pkl")

    monkeypatch.setattr(smpl_files, "MOST_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("f.npy", bytes(3 << 20))
    with pytest.raises(fastbody.FastbodyError, match="holds 3 MiB"):
        read_arrays(tmp_path / "bomb.npz")

    (tmp_path / "loop").symlink_to(tmp_path)
    monkeypatch.setattr(smpl_files, "MOST_ENTRIES", 20)
    with pytest.raises(fastbody.UsageError, match="more than 20 files"):
        find_files(tmp_path)


@settings(max_examples=200)
@given(place=strategies.floats(0, 1, exclude_max=True), byte=strategies.integers(0, 255))
def test_any_changed_byte_gives_a_plain_error(tmp_path_factory, place, byte):
    file = tmp_path_factory.getbasetemp() / "changed.pkl"
    small = {"shapedirs": TABLE[None], "J_regressor": TABLE, "weights": TABLE}
    content = bytearray(write_python2_pickle(file, small, sliced=True).read_bytes())
    content[int(place * len(content))] = byte
    file.write_bytes(content)
    with pytest.raises(fastbody.FastbodyError, match=r"changed\.pkl"):
        read_arrays(file)
