import numpy as np
import pytest
from PIL import Image

import hnet_viewer as hv
from hnet_viewer.context.topdown import sobel, transformed
from tests.data.clips import read_frames


@pytest.mark.parametrize("grid", ["square", "hexagon", "triangle"])
def test_npz_arrays_equal_the_python_api(run_cli, grid):
    assert (
        run_cli(f"context corner.png -o out.npz --iterations 123 --lambda 0.3 --grid {grid}").status
        == 0
    )
    field = hv.ContextField(hv.read_image("corner.png"), lam=0.3, grid=grid)
    field.step(123)
    with np.load("out.npz") as arrays:
        for name in ("v", "c", "g", "r", "referenced", "positions", "iteration"):
            np.testing.assert_array_equal(arrays[name], getattr(field, name))


def test_every_flag_is_applied_to_the_field(run_cli):
    run_cli(
        "context corner.png -o out.npz --iterations 9 --then moved.png --confidence corner.png "
        "--rule printed --contrast 0.1 --scale 1.5 --turn 20 --region 0 0 40 64 --sobel"
    )
    corner = hv.read_image("corner.png")
    field = hv.ContextField(corner, corner, rule="printed", contrast=0.1)
    field.step(9)
    field.set_input(hv.read_image("moved.png"), corner)
    field.step(9)
    state = transformed(field.state(), 1.5, 20, region=(0, 0, 40, 64))
    with np.load("out.npz") as arrays:
        np.testing.assert_array_equal(arrays["r"], state.r)
        np.testing.assert_array_equal(arrays["sobel"], sobel(state))


def test_a_plane_of_the_network_as_input(run_cli):
    run_cli("context scene.png -o out.npz --iterations 1 --plane C1:45 --gamma1 0.5")
    planes = hv.Model.default().with_parameters(gamma1=0.5).run(hv.read_image("scene.png"))
    with np.load("out.npz") as arrays:
        np.testing.assert_allclose(arrays["v"], planes.layers[0].complex[1], atol=1e-4)


@pytest.mark.parametrize(
    ("flag", "expected_warning"),
    [
        ("--gamma1 0", "ignoring --gamma1: requires --plane"),
        ("--region 0 0 9 9", "ignoring --region: requires --scale or --turn"),
    ],
)
def test_an_ignored_flag_prints_a_warning(run_cli, flag, expected_warning):
    result = run_cli(f"context corner.png -o out.npz {flag}")
    assert (result.status, result.err) == (0, [f"hnet-viewer: warning: {expected_warning}"])


def test_image_and_video_outputs(run_cli):
    for suffix in ("png", "gif", "mp4"):
        assert run_cli(f"context corner.png -o out.{suffix} --iterations 3").status == 0
    animation, image = Image.open("out.gif"), Image.open("out.png")
    video, *_ = read_frames("out.mp4")
    assert animation.n_frames == 4 and animation.size == image.size == video.file_size


def test_runs_to_convergence_by_default_and_warns_otherwise(run_cli):
    image = np.zeros((60, 640), np.uint8)
    image[20:40, 10:30] = 255
    Image.fromarray(image).save("page.png")
    assert run_cli("context page.png -o converged.npz").err == []
    (warning,) = run_cli("context page.png -o early.npz --iterations 200").err
    assert "has not converged" in warning
    with np.load("converged.npz") as converged, np.load("early.npz") as early:
        assert converged["converged"] and converged["g"].any(axis=-1).mean() > 0.99
        assert not early["converged"]


def test_a_field_that_exceeds_available_memory_is_rejected(run_failing_cli, monkeypatch):
    monkeypatch.setattr("hnet_viewer.context.field._get_available_memory", lambda: 100_000)
    assert "memory" in run_failing_cli("context corner.png -o out.npz")
