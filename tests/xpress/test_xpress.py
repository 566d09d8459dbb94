import itertools
import json
import math
import os
import pickle
import subprocess
import sys
import zipfile
import zlib
from collections import Counter

import h5py
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli

from workbench.challenges.xpress import volumes
from workbench.challenges.xpress.region import REGIONS, Region
from workbench.challenges.xpress.skeletons import Skeletons, read_skeletons

OFFICIAL = [
    *("erl", "erl_norm", "max_erl", "rand_split", "rand_merge", "voi_split", "voi_merge"),
    *("score", "split_count", "n_neurons"),
]


def write_volume(path, labels, offset=(0, 0, 0), resolution=(99, 99, 99), **storage):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("submission", data=labels, **storage)
        for name, value in {"offset": offset, "resolution": resolution}.items():
            if value is not None:
                dataset.attrs[name] = value
    return path


def zipped(path, *names):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names or ["submission.h5"]:
            archive.write(path, name)
    return path.with_suffix(".zip")


def write_graph(path, graph, protocol=4):
    path.write_bytes(pickle.dumps(graph, protocol))
    return path


def rows_graph(lengths, origin=0, position=np.array):
    """A straight skeleton along x in each row of voxels, with a node in each voxel."""
    graph = nx.Graph()
    for y, length in enumerate(lengths):
        for x in range(length):
            graph.add_node((y, x), position=position([origin + 99.0 * n + 9 for n in (x, y, 0)]))
        nx.add_path(graph, [(y, x) for x in range(length)])
    return graph


def rows_volume(rows, width=6):
    return np.arange(1, rows + 1, dtype=np.uint64)[None, :, None].repeat(width, axis=2)


def scores(*arguments):
    frame = cli("xpress", *arguments, "--format", "csv").frame
    assert list(frame.columns) == ["metric", "value"]
    return dict(frame.to_numpy())


def refusal(*arguments):
    result = cli(*arguments)
    assert (result.status, result.out) == (2, "")
    return result.err


@pytest.fixture
def graph_file(tmp_path):
    return write_graph(tmp_path / "skels.npz", rows_graph([3, 5, 5]))


@pytest.mark.parametrize("number", range(1, 17))
def test_the_official_evaluator(reference, tmp_path, number):
    (path,) = (reference / "xpress").glob(f"{number:02}_*.json")
    case = json.loads(path.read_text())
    graph, volume = nx.Graph(), case["volume"]
    for node, position in zip(case["node_ids"], case["position_xyz_nm"], strict=True):
        graph.add_node(node, position=np.array(position))
    graph.add_edges_from(case["edges"])
    labels = np.full(volume["shape_zyx"], volume["fill"], np.uint64)
    for z, y, x, label in volume["voxels_zyx_label"]:
        labels[z, y, x] = label
    place = volume["offset_zyx_nm"], volume["resolution_zyx_nm"]
    chunks = tuple(min(side, 7) for side in labels.shape)
    plain = write_volume(tmp_path / "plain.h5", labels, *place)
    chunked = write_volume(tmp_path / "chunked.h5", labels, *place, chunks=chunks, compression=1)
    expected = {key: case["expected_official"][key] for key in OFFICIAL}
    expected = {key: math.nan if value is None else value for key, value in expected.items()}
    for submission in plain, zipped(chunked):
        found = scores(submission, "--skeletons", write_graph(tmp_path / "skels.npz", graph))
        found = {key: found[key] for key in OFFICIAL}
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-9, nan_ok=True)


def test_the_figures_beside_the_official_ones(tmp_path, graph_file):
    labels = rows_volume(3)
    labels[0, 0, 2] = 9  # a split in skeleton 0, which the official Rand does not see
    found = scores(write_volume(tmp_path / "a.h5", labels), "--skeletons", graph_file)
    assert (found["rand_split"], found["rand_merge"]) == (1, 1)
    assert found["rand_all"] == pytest.approx((55 / 59 + 1) / 2)
    assert found["erl_over_max"] == pytest.approx((1 + 16 + 16) / (4 + 16 + 16))


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), max_size=60))
def test_components_agree_with_networkx(edges):
    graph = nx.empty_graph(40)
    graph.add_edges_from(edges)
    found = Skeletons(np.zeros((40, 3)), np.array(edges, int).reshape(-1, 2)).of_node
    for number, nodes in enumerate(sorted(nx.connected_components(graph), key=min)):
        assert set(np.flatnonzero(found == number)) == nodes


@pytest.mark.parametrize("chunks", [None, (2, 3, 4)])
def test_pieces_give_the_same_labels_as_the_whole(tmp_path, monkeypatch, chunks):
    monkeypatch.setattr(volumes, "UNCHUNKED_PIECE", (1, 4, 5))
    rng = np.random.default_rng(0)
    labels = rng.integers(2**64, size=(7, 9, 11), dtype=np.uint64)
    voxels = rng.integers(labels.shape, size=(200, 3))
    with h5py.File(write_volume(tmp_path / "a.h5", labels, chunks=chunks)) as file:
        found = volumes.Volume(file["submission"], "a.h5").labels_at(voxels)
    assert found.tolist() == labels[tuple(voxels.T)].tolist()


def test_a_mode_crops_a_larger_file_and_refuses_a_smaller(tmp_path):
    path = write_volume(tmp_path / "a.h5", None, shape=(400,) * 3, dtype="u8", chunks=(20,) * 3)
    with h5py.File(path, "r+") as file:
        file["submission"][84:85, 84:86, 84:90] = rows_volume(2)
    graph = rows_graph([6, 6], origin=8316)
    graph.add_node("outside", position=(8315.9, 8320, 8320))
    graph.add_edge("outside", (0, 0))
    skeletons = "--skeletons", write_graph(tmp_path / "s.pkl", graph)
    assert scores(path, *skeletons, "--mode", "validation")["score"] == 1
    assert scores(path, *skeletons, "--mode", "test")["split_count"] == 1
    with h5py.File(path, "r+") as file:
        file["submission"].attrs["offset"] = (1, 0, 0)
    assert "inside a voxel" in refusal("xpress", path, *skeletons, "--mode", "test")
    write_volume(path, rows_volume(2))
    assert "does not cover" in refusal("xpress", path, *skeletons, "--mode", "test")
    assert "No edge" in refusal("xpress", path, *skeletons)


def test_errors_come_with_coordinates_and_exact_labels(tmp_path, graph_file):
    labels, large = rows_volume(3), 2**64 - 1
    labels[0, 1, :] = labels[0, 2, 4] = large
    path = write_volume(tmp_path / "a.h5", labels)
    result = cli("xpress", path, "--skeletons", graph_file, "--errors", "--format", "json")
    assert [list(row.values()) for row in json.loads(result.out)] == [
        ["split", 2, 3, 306, 207, 9, 2, large, 405, 207, 9],
        ["merge", 1, large, 405, 108, 9, 2, large, 405, 207, 9],
    ]
    write_volume(path, rows_volume(3))
    assert "0 splits and 0 merges" in cli("xpress", path, "--skeletons", graph_file, "--errors").out


def test_merges_are_pairs_within_segments(tmp_path):
    labels = np.random.default_rng(1).integers(0, 9, (1, 12, 6), np.uint64)
    graph = write_graph(tmp_path / "s.pkl", rows_graph([6] * 12))
    arguments = write_volume(tmp_path / "a.h5", labels), "--skeletons", graph
    expected = [
        (label, *pair)
        for label in range(1, 9)
        for pair in itertools.combinations(np.flatnonzero((labels[0] == label).any(axis=1)), 2)
    ]
    listed = cli("xpress", *arguments, "--errors", "--format", "csv").frame
    assert scores(*arguments)["merge_count"] == len(expected)
    merges = listed.query("error == 'merge'")[["segment", "skeleton", "to_skeleton"]]
    assert Counter(merges.itertuples(index=False, name=None)) == Counter(expected)


def test_a_vast_merge_is_counted_in_full_and_listed_in_part(tmp_path):
    graph = write_graph(tmp_path / "s.pkl", rows_graph([2] * 40))
    path = write_volume(tmp_path / "a.h5", np.ones((1, 40, 2), np.uint64))
    out = cli("xpress", path, "--skeletons", graph, "--errors").out
    assert "780 merges" in out and "Listed: 39 merges" in out


POSITIONS = [
    tuple,
    np.array,
    lambda xyz: np.array(xyz, ">i4"),
    lambda xyz: np.array(xyz, object),
    lambda xyz: list(np.float32(xyz)),
]


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("position", POSITIONS)
def test_every_way_to_pickle_the_graph(tmp_path, protocol, position):
    graph = rows_graph([2, 1], position=position)
    graph = nx.relabel_nodes(graph, dict(zip(graph, np.uint64([7, 2**63, 1]), strict=True)))
    assert all([graph.nodes, graph.edges, graph.adj, graph.degree])  # caches the views
    graph.graph["empty"] = np.array([])
    skeletons = read_skeletons(write_graph(tmp_path / "s.pkl", graph, protocol))
    assert skeletons.positions.tolist() == [[9, 9, 9], [9, 9, 108], [9, 108, 9]]
    assert skeletons.edges.tolist() == [[0, 1]]


@pytest.mark.parametrize("names", [("_node", "_adj"), ("node", "adj")])
def test_pickles_of_older_networkx_and_numpy(tmp_path, names):
    graph, old = rows_graph([2]), nx.Graph()
    vars(old).clear()
    vars(old).update(zip(names, [graph._node, graph._adj], strict=True), node_dict_factory=dict)
    path = write_graph(tmp_path / "s.pkl", old, protocol=2)
    path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))
    assert read_skeletons(path).lengths.tolist() == [99]


def test_a_pickle_runs_nothing(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    graph = rows_graph([2])
    graph.graph["extra"] = Maker()
    path = write_volume(tmp_path / "a.h5", rows_volume(1))
    message = refusal("xpress", path, "--skeletons", write_graph(tmp_path / "s.pkl", graph))
    assert "mkdir', which is not on the allow-list" in message
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps([1]), "holds a list"),
        (pickle.dumps(nx.DiGraph()), "DiGraph"),
        (pickle.dumps(rows_graph([2]))[:-20], "refused"),
        (pickle.dumps(nx.Graph()), "No edge"),
        (pickle.dumps(nx.path_graph(2)), "'position'"),
        (pickle.dumps(rows_graph([3], position=lambda xyz: xyz[:2])), "three values"),
        (pickle.dumps(rows_graph([2], origin=math.nan)), "not finite"),
    ],
    ids=range(7),
)
def test_faulty_skeleton_files(tmp_path, content, cause):
    (tmp_path / "s.pkl").write_bytes(content)
    path = write_volume(tmp_path / "a.h5", rows_volume(1))
    assert cause in refusal("xpress", path, "--skeletons", tmp_path / "s.pkl")


def test_scoring_imports_nothing_heavy(tmp_path, graph_file):
    path = write_volume(tmp_path / "a.h5", rows_volume(3))
    code = "import sys; from workbench.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    command = [sys.executable, "-c", code, "xpress", path, "--skeletons", graph_file]
    words = set(subprocess.check_output(command, text=True).split())
    assert "erl_norm" in words and not words & {"networkx", "scipy", "torch"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dtype": "u4"}, "uint32, not uint64"),
        ({"dtype": "i8"}, "int64, not uint64"),
        ({"dtype": "f8"}, "float64"),
        ({"resolution": (33, 33, 33)}, "not 99 nm"),
        ({"resolution": (0, 99, 99)}, "positive"),
        ({"resolution": "99"}, "'resolution' is 99"),
        ({"offset": None}, "'offset' is missing"),
        ({"offset": (0, math.nan, 0)}, "'offset'"),
        ({"shape": (3, 6)}, "axes z, y, x"),
        ({"chunks": (400,) * 3, "maxshape": (None,) * 3, "labels": None}, "smaller chunks"),
    ],
)
def test_the_check_names_the_fault(tmp_path, changes, cause):
    settings = {"labels": rows_volume(3), "shape": (1, 3, 6), "dtype": "u8"} | changes
    path = write_volume(tmp_path / "a.h5", **settings)
    assert cause in refusal("xpress", zipped(path), "--check")


def test_the_check_looks_at_the_zip_and_the_region(tmp_path, graph_file):
    path = write_volume(tmp_path / "a.h5", rows_volume(3))
    assert "neither test nor validation" in cli("xpress", zipped(path), "--check").out
    assert "does not cover" in refusal("xpress", zipped(path), "--check", "--mode", "test")
    assert "called submission.h5" in refusal("xpress", zipped(path, "a.h5"), "--check")
    from_finder = zipped(path, "submission.h5", "__MACOSX/._submission.h5")
    assert "alone" in refusal("xpress", from_finder, "--check")
    assert "not fit to submit" in cli("xpress", from_finder, "--skeletons", graph_file).err
    assert "not a readable HDF5" in refusal("xpress", graph_file, "--check")


def test_the_check_finds_a_damaged_chunk(tmp_path):
    path = write_volume(tmp_path / "a.h5", rows_volume(3), chunks=(1, 1, 6), compression="gzip")
    with h5py.File(path, "r+") as file:
        file["submission"].id.write_direct_chunk((0, 2, 0), b"not gzip")
    assert "damaged" in refusal("xpress", path, "--check")


def test_a_chunk_never_inflates_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(volumes, "MAX_CHUNK_BYTES", 100_000)
    labels = np.random.default_rng(0).integers(9, size=(2, 40, 40), dtype="u8")
    storage = {"chunks": (1, 40, 40), "compression": "gzip", "shuffle": True, "fletcher32": True}
    path = write_volume(tmp_path / "a.h5", labels, **storage)
    assert cli("xpress", path, "--check").status == 0
    with h5py.File(path, "r+") as file:
        file["submission"].id.write_direct_chunk((1, 0, 0), zlib.compress(bytes(1_000_000)))
    assert "inflate beyond" in refusal("xpress", path, "--check")
    write_volume(path, labels, compression="gzip", scaleoffset=0)
    assert "unusual way" in refusal("xpress", path, "--check")


@pytest.mark.parametrize("way", ["link", "soft link", "external", "virtual"])
def test_other_files_are_never_read(tmp_path, graph_file, way):
    other = str(write_volume(tmp_path / "other.h5", rows_volume(3)))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if way == "link":
            file["submission"] = h5py.ExternalLink(other, "submission")
        elif way == "soft link":
            file["out"] = h5py.ExternalLink(other, "/")
            file["submission"] = h5py.SoftLink("/out/submission")
        elif way == "external":
            file.create_dataset("submission", (1, 3, 6), "u8", external=[(other, 0, 144)])
        else:
            layout = h5py.VirtualLayout((1, 3, 6), "u8")
            layout[:] = h5py.VirtualSource(other, "submission", (1, 3, 6))
            file.create_virtual_dataset("submission", layout)
    assert "followed" in refusal("xpress", tmp_path / "a.h5", "--skeletons", graph_file)


def record(folder, labels, graph, arm, *more):
    submission = write_volume(folder / "a.h5", labels)
    skeletons = write_graph(folder / "s.pkl", graph)
    return (
        "xpress",
        submission,
        "--skeletons",
        skeletons,
        "--into",
        folder / "store",
        "--arm",
        arm,
        *more,
    )


def test_two_segmentations_are_compared_skeleton_by_skeleton(tmp_path):
    lengths = np.array([3, 4, 5, 6, 6, 6, 5, 4])
    graph, whole, cut = rows_graph([*lengths, 1]), rows_volume(9), rows_volume(9)
    cut[:, :, 0] = 0
    erl = [
        scores(*record(tmp_path, v, graph, n, "--deterministic")[1:])["erl"]
        for n, v in [("cut", cut), ("whole", whole)]
    ]
    compare = "compare", tmp_path / "store", "--format", "csv", "--metric"
    row = cli(*compare, "run_length").frame.iloc[1]
    gains = 99 * (lengths - 1 - (lengths - 2) ** 2 / (lengths - 1))
    assert (row["arm"], row["cases"], row["verdict"]) == ("whole", 8, "better")
    assert row["difference"] == pytest.approx(gains.mean())
    assert cli(*compare, "erl").frame["mean"].tolist() == pytest.approx(erl)


@pytest.mark.parametrize(("width", "origin"), [(7, 0), (6, 1)])
def test_other_regions_or_skeletons_are_not_compared(tmp_path, width, origin):
    cli(*record(tmp_path, rows_volume(3), rows_graph([3, 5, 5]), "a"))
    cli(*record(tmp_path, rows_volume(3, width), rows_graph([3, 5, 5], origin), "b"))
    assert "different reference" in refusal("compare", tmp_path / "store", "--metric", "run_length")


def test_one_run_gets_no_verdict_unless_it_is_declared_deterministic(tmp_path):
    for arm in "ab":
        cli(*record(tmp_path, rows_volume(3), rows_graph([3, 5, 5]), arm))
    assert "needs seeds" in cli("compare", tmp_path / "store", "--metric", "run_length").out


def test_seeds_make_one_arm_and_records_are_kept(tmp_path):
    run = record(tmp_path, rows_volume(3), rows_graph([3, 5, 5]), "net")
    assert cli(*run, "--seed", 0).status == 0
    assert "exactly as at seed 0" in refusal(*run, "--seed", 1)
    assert "with --seed" in refusal(*run)
    run = record(tmp_path, np.ones_like(rows_volume(3)), rows_graph([3, 5, 5]), "net")
    assert cli(*run, "--seed", 1).status == 0
    assert "never overwritten" in refusal(*run, "--seed", 1)
    assert "an arm with seeds" in refusal(*run, "--deterministic")
    assert "--arm NAME" in refusal(*run[:-2])
    table = cli("compare", tmp_path / "store", "--metric", "run_length", "--format", "csv").frame
    assert table["seeds"].tolist() == [2]


@pytest.mark.parametrize("chunks", [None, (4, 7, 5)])
@pytest.mark.parametrize(
    ("offset", "options"), [((33, 0, 66), []), (None, ["--offset", 33, 0, 66])]
)
def test_packing_keeps_every_third_voxel_of_the_region(
    tmp_path, small_region, chunks, offset, options
):
    labels = np.random.default_rng(0).integers(0, 2**31, (20, 21, 22), np.int32)
    path = write_volume(tmp_path / "a.h5", labels, offset, None, chunks=chunks)
    assert "valid format" in cli("xpress-pack", path, "--out", tmp_path / "s.zip", *options).out
    with zipfile.ZipFile(tmp_path / "s.zip") as archive:
        assert archive.namelist() == ["submission.h5"]
        with h5py.File(archive.extract("submission.h5", tmp_path)) as file:
            packed = file["submission"]
            assert packed.dtype == np.uint64
            assert np.array_equal(packed, labels[2:17:3, 3:18:3, 1:16:3])
            assert {k: list(v) for k, v in packed.attrs.items()} == dict.fromkeys(
                ["offset", "resolution"], [99] * 3
            )


@pytest.fixture
def small_region(monkeypatch):
    monkeypatch.setitem(REGIONS, "test", Region((99,) * 3, (495,) * 3))


@pytest.mark.parametrize(
    ("value", "side", "resolution", "cause"),
    [(1, 16, None, "--offset"), (-1, 15, None, "negative"), (1, 15, (40,) * 3, "not divide")],
)
def test_packing_does_not_guess(tmp_path, small_region, value, side, resolution, cause):
    path = write_volume(tmp_path / "a.h5", np.full((side,) * 3, value), None, resolution)
    assert cause in refusal("xpress-pack", path, "--out", tmp_path / "s.zip")
    assert not (tmp_path / "s.zip").exists()


def test_packing_the_real_validation_region_from_a_named_dataset(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["volumes/raw"] = np.zeros((2, 2, 2), "u1")
        labels = file.create_dataset("volumes/labels", (699,) * 3, "u1", chunks=(100,) * 3)
        labels[0:1, 0:6:3, 0:18:3] = rows_volume(2)
    pack = "xpress-pack", tmp_path / "a.h5", "--out", tmp_path / "s.zip", "--mode", "validation"
    assert "--dataset" in refusal(*pack)
    assert "233 x 233 x 233" in cli(*pack, "--dataset", "/volumes/labels").out
    graph = write_graph(tmp_path / "s.pkl", rows_graph([6, 6], origin=8316))
    assert scores(tmp_path / "s.zip", "--skeletons", graph, "--mode", "validation")["score"] == 1
