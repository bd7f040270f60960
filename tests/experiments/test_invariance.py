import numpy as np
import pytest
from scipy.spatial.distance import cosine

from hnet_viewer.data.object_set import load_builtin_class
from hnet_viewer.data.samples import PATTERNS
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.invariance import CURVE_NAMES, REFERENCE_LABELS, run_invariance
from hnet_viewer.network.model import Model
from hnet_viewer.progress import Cancelled


@pytest.fixture(scope="module")
def report():
    *_, last = run_invariance(Model.default(), "Corner")
    return last


def get_similarities(report, title, x):
    (chart,) = (chart for chart in report.charts if chart.title == title)
    return {curve.name: curve.y[list(curve.x).index(x)] for curve in chart.curves}


def test_six_charts_share_their_curves_and_start_from_the_original(report):
    assert len(report.charts) == 6
    for chart in report.charts:
        unchanged = get_similarities(
            report, chart.title, 1 if chart.title.startswith("Scaling") else 0
        )
        assert unchanged == pytest.approx(dict.fromkeys(CURVE_NAMES, 1))


@pytest.mark.parametrize(
    ("transform", "small", "large"), [("Translation", 2, 32), ("Rotation", 5, 60)]
)
def test_pooling_tolerates_small_changes_only(report, transform, small, large):
    similarities = get_similarities(report, f"{transform}, unaligned", small)
    assert similarities["S¹"] + 0.1 < similarities["C¹"] < similarities["C²"]
    assert get_similarities(report, f"{transform}, unaligned", large)["C²"] < 0.6


@pytest.mark.parametrize(
    ("transform", "large"), [("Translation", 32), ("Scaling", 1.5), ("Rotation", 60)]
)
def test_the_context_field_is_equivariant(report, transform, large):
    unaligned = get_similarities(report, f"{transform}, unaligned", large)
    aligned = get_similarities(report, f"{transform}, after alignment", large)
    for name in ("r", "g(p + r)"):
        assert unaligned[name] < 0.8
        assert aligned[name] > 0.93


def test_similarity_is_relative_to_that_of_other_objects(report):
    corner = PATTERNS["Corner"]().image
    corner = np.pad(corner, (192 - len(corner)) // 2)
    rows, columns = np.nonzero(corner)
    region = np.s_[rows.min() - 8 : rows.max() + 9, columns.min() - 8 : columns.max() + 9]
    images = np.zeros((len(REFERENCE_LABELS), 192, 192), np.float32)
    for image, label in zip(images, REFERENCE_LABELS, strict=True):
        paste_view(image, load_builtin_class(label).views[0], 96, 96)
    shifted, *others = (
        1 - cosine(corner[region].ravel(), image[region].ravel())
        for image in (np.roll(corner, 4, axis=1), *images)
    )
    expected = (shifted - np.mean(others)) / (1 - np.mean(others))
    similarities = get_similarities(report, "Translation, unaligned", 4)
    assert similarities["pixels"] == pytest.approx(expected, abs=0.005)
    assert similarities["C²"] > similarities["pixels"] + 0.05


def test_rotation_alignment_restores_c1_but_not_c2(report):
    assert get_similarities(report, "Rotation, after alignment", 45)["C¹"] > 0.8
    at_90_degrees = get_similarities(report, "Rotation, after alignment", 90)
    assert at_90_degrees["C¹"] > 0.99
    assert at_90_degrees["C²"] < 0.8


def test_reports_stream_until_cancelled():
    def cancel_early(fraction, activity):
        if fraction > 0.05:
            raise Cancelled

    reports = []
    with pytest.raises(Cancelled):
        for report in run_invariance(Model.default(), "duck", "hexagon", 0.5, cancel_early):
            reports.append(report)
    assert [len(report.charts[0].curves[0].x) for report in reports] == [1, 2]
    assert get_similarities(reports[-1], "Translation, after alignment", 1)["r"] > 0.9


@pytest.mark.parametrize("subject", ["Blank page", "unicorn"])
def test_a_blank_or_unknown_subject_raises_input_error(subject):
    with pytest.raises(InputError, match="subject"):
        next(run_invariance(Model.default(), subject))
