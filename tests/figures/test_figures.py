import io
import shutil
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from made_runs import arm_info, rows, write_run
from matplotlib.text import Text
from PIL import Image
from support import cli, write_arm

from workbench import Store, UserError, compare
from workbench.report.figures import draw, figure_bytes
from workbench.store.attempts import Attempt, attempt_folder
from workbench.store.progress import ProgressWriter

KINDS = {
    "forest": {},
    "dose": {"setting": "loss.alpha"},
    "subsets": {"by": "flagged"},
    "curves": {},
}


def marks(axes, marker):
    return [line for line in axes.lines if line.get_marker() == marker]


def intervals(axes):
    return [line for line in axes.lines if line.get_linewidth() == 1.3]


def test_the_forest_shows_the_numbers_of_the_table(study):
    table = compare(study).frame
    (axes,) = draw("forest", study).axes
    drawn = [line.get_xdata()[0] for line in marks(axes, "D")]
    assert drawn == pytest.approx(list(table["difference"][1:]))
    ends = [line.get_xdata() for line in intervals(axes)]
    assert np.array(ends) == pytest.approx(table[["low", "high"]][1:].to_numpy())
    hollow = [line.get_markerfacecolor() == "white" for line in marks(axes, "D")]
    assert hollow == list(table["verdict"][1:] == "unresolved") == [False, True, False, False]
    band = axes.patches[0].get_corners()[:, 0]
    assert (-band.min(), band.max()) == pytest.approx((table["floor"][0],) * 2)

    seeds = Store(study).scores().groupby(["arm", "seed"])["value"].mean()
    for arm, dots in zip(table["arm"][:4], marks(axes, "o"), strict=False):
        assert dots.get_xdata() == pytest.approx(seeds[arm].to_numpy() - table["mean"][0])
    assert len(marks(axes, "o")[4].get_xdata()) == 0  # a deterministic arm has no seeds


def test_the_dots_of_shared_seeds_are_subtracted_seed_by_seed(tmp_path):
    cases = np.linspace(0.6, 0.8, 8)
    for seed, (luck, gain) in enumerate([(-0.1, 0.01), (0, 0.03), (0.1, 0.02)], 1):
        write_run(tmp_path, arm_info("loss=cce_dice"), seed, rows(cases + luck))
        write_run(tmp_path, arm_info("loss=dice"), seed, rows(cases + luck + gain))
    (axes,) = draw("forest", tmp_path, baseline="loss=cce_dice").axes
    baseline, arm = (dots.get_xdata() for dots in marks(axes, "o"))
    assert baseline == pytest.approx([-0.1, 0, 0.1]) and arm == pytest.approx([0.01, 0.03, 0.02])


def test_tick_labels_say_where_they_stand(study):
    (axes,) = draw("forest", study).axes
    labels = [text.get_text().replace("\N{MINUS SIGN}", "-") for text in axes.get_xticklabels()]
    assert "0" in labels and list(map(float, labels)) == pytest.approx(list(axes.get_xticks()))


def test_better_is_to_the_left_for_a_distance(tmp_path):
    for name, level in ("old", 5), ("new", 2):
        values = np.random.default_rng(level).normal(level, 0.1, (3, 8))
        write_arm(tmp_path, name, values, metric="hd95", definition="hd95")
    texts = {text.get_text() for text in draw("forest", tmp_path, metric="hd95").findobj(Text)}
    assert {"← better", "worse →", "better"} <= texts


def test_doses_are_in_order_and_agree_with_the_table(study):
    table = compare(study).frame.set_index("arm")["difference"]
    (axes,) = draw("dose", study, setting="loss.alpha").axes
    drawn = np.concatenate([line.get_xydata() for line in marks(axes, "D")])
    expected = [(alpha, table[f"loss=boundary loss.alpha={alpha}"]) for alpha in (0.1, 0.5, 0.9)]
    assert drawn == pytest.approx(np.array(expected))


def test_subsets_show_each_case(study):
    means = Store(study).scores().groupby(["arm", "flagged", "case"])["value"].mean()
    gaps = means["a_b & <i>50%</i>"] - means["loss=cce_dice"]
    (axes,) = draw("subsets", study, by="flagged").axes
    expected = gaps, gaps["false"], gaps["true"]
    for dots, values in zip(marks(axes, "o")[-3:], expected, strict=True):
        assert dots.get_xdata() == pytest.approx(np.sort(values))


def test_a_forest_of_several_metrics_has_the_tables_numbers_and_own_names(scored):
    write_arm(scored, "other", np.ones((3, 10)), **_like(scored))
    table = compare(scored, metric="dice,hd95").frame.dropna(subset="difference")
    figure = draw("forest", scored, metric="dice,hd95", rename={"other": "Ours"})
    drawn = [marks(axes, "D")[0].get_xdata()[0] for axes in figure.axes]
    assert drawn == pytest.approx(list(table["difference"]))
    assert all("Ours" in [text.get_text() for text in axes.texts] for axes in figure.axes)


def _like(store):
    rows = Store(store).scores().query("seed == 1")
    return rows.drop(columns=["arm", "seed", "fold", "value"]).to_dict("list")


def test_a_figure_shows_in_a_notebook(study):
    picture, _ = draw("forest", study)._repr_png_()
    assert Image.open(io.BytesIO(picture)).format == "PNG"


def test_curves_show_a_run_that_has_no_record_yet(tmp_path):
    arm = arm_info("loss=dice")
    Attempt(arm, 1).save(tmp_path)
    ProgressWriter(attempt_folder(tmp_path, arm, 1))(
        8, history=[{"step": 4, "loss": 0.5}, {"step": 8, "loss": 0.25}]
    )
    (loss,) = draw("curves", tmp_path).axes
    assert loss.lines[0].get_xydata().tolist() == [[4, 0.5], [8, 0.25]]
    assert loss.lines[0].is_dashed()


def test_curves_mark_the_kept_epoch_and_a_cap(tmp_path):
    write_arm(tmp_path, {"loss": "cce_dice"}, [[0.8, 0.8]])
    write_arm(
        tmp_path, {"loss": "dice"}, [[0.6, 0.6]], training={"stop_reason": "cap", "kept_step": 30}
    )
    settled, loss, capped, _ = draw("curves", tmp_path).axes
    assert list(loss.lines[0].get_ydata()) == [0.6, 0.4, 0.3]
    assert marks(settled, "o")[0].get_xydata()[0] == pytest.approx([2, 0.8])
    assert marks(capped, ">")[0].get_xydata()[0] == pytest.approx([3, 0.57])


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_records_give_the_same_bytes(study, tmp_path, kind, monkeypatch):
    first = draw(kind, study, **KINDS[kind])
    files = {format: figure_bytes(first, format, 60) for format in ("png", "svg", "pdf")}
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"font.size": 20, "savefig.bbox": "tight", "text.usetex": True}):
        second = draw(kind, shutil.copytree(study, tmp_path / "copy"), **KINDS[kind])
        assert {format: figure_bytes(second, format, 60) for format in reversed(files)} == files
    assert Image.open(io.BytesIO(files["png"])).width == 3.5 * 60
    assert b"/Type3" not in files["pdf"]


@pytest.mark.parametrize("kind", ["forest", "curves"])
def test_twelve_awkward_names_fit_without_touching(tmp_path, kind):
    names = ["a_b & <i>50%</i>", r"$\frac{$", "--> ]]>", "two\nlines", "W" * 300, "é à la carte"]
    for n, name in enumerate([*names, *"abcdef"]):
        write_arm(tmp_path, {"loss": name}, 0.8 + n / 999 + np.eye(3, 4) / 99)
    figure = draw(kind, tmp_path)
    ElementTree.fromstring(figure_bytes(figure, "svg"))
    texts = [*figure.texts, *(t for axes in figure.axes for t in (*axes.texts, axes._left_title))]
    assert "a_b&<i>50%</i>" in "".join("".join(text.get_text() for text in texts).split())
    boxes = [text.get_window_extent().padded(-2) for text in texts if text.get_text()]
    assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_letters_that_no_font_has_get_one_note(tmp_path):
    write_arm(tmp_path, "\U00013000", np.eye(3, 4))
    result = cli("figure", "forest", tmp_path, "--out", tmp_path / "forest.svg")
    assert result.status == 0 and result.err.count("show as boxes") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["forest", "--out", "forest.jpg"], ".png, .svg or .pdf"),
        (["forest", "--width", "nan"], "inches from 3 to 12"),
        (["forest", "--margin", "-1"], "Give a positive one"),
        (["forest", "--by", "age"], "no attribute 'age'"),
        (["curves", "--by", "flagged"], "no option by"),
        (["dose"], "Give --setting: loss.alpha"),
        (["subsets", "--arms", "loss=cce_dice"], "beside the baseline"),
        (["cases"], "without masks"),
        (["cases", "--count", "0"], "from 1 to 10"),
    ],
)
def test_a_mistake_gets_its_remedy_and_no_file(study, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    out = [] if "--out" in arguments else ["--out", "figure.png"]
    result = cli("figure", arguments[0], study, *out, *arguments[1:])
    assert result.status == 2 and cause in result.err and not list(tmp_path.iterdir())


def test_a_figure_too_tall_to_read_is_refused(tmp_path):
    write_arm(tmp_path, "net", np.eye(2, 160), site=list(map(str, range(160))))
    with pytest.raises(UserError, match="161 rows"):
        draw("forest", tmp_path, by="site")


def test_a_dose_has_the_verdict_that_compare_gives(tmp_path):
    level, wobble = np.linspace(0.6, 0.8, 12), np.tile([-0.01, 0.01], 6)
    write_arm(tmp_path, {"loss": "cce_dice"}, [level] * 2)
    write_arm(tmp_path, {"loss": "boundary", "loss.alpha": 0.5}, [level + 0.007 + wobble] * 2)
    write_arm(tmp_path, {"loss": "focal"}, [level + wobble] * 2)
    row = compare(tmp_path).frame.iloc[1]
    assert row["p"] < 0.05 and row["verdict"] == "unresolved"
    (diamond,) = marks(draw("dose", tmp_path, setting="loss.alpha").axes[0], "D")
    assert diamond.get_markerfacecolor() == "white"


def test_a_forest_heads_a_structure_with_its_name(tmp_path):
    values = np.random.default_rng(0).uniform(0.5, 0.9, (2, 3, 8))
    rows = {"case": [f"c{n // 2}" for n in range(8)], "structure": ["liver", "spleen"] * 4}
    for name, own in zip("ab", values, strict=True):
        write_arm(tmp_path, name, own, **rows)
    figure = draw("forest", tmp_path, by="structure")
    assert "liver (4 cases)" in [text.get_text() for text in figure.findobj(Text)]
