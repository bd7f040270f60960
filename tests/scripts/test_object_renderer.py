import numpy as np
import pytest
from PIL import Image

from hnet_viewer.data.object_set import BUILTIN_LABELS, get_sprite_sheet_paths, load_builtin_class
from scripts.object_renderer import renderer
from scripts.object_renderer.renderer import build_mesh, build_parts, render_view
from scripts.object_renderer.sdf import TexturedSolid, make_sphere


def test_a_sphere_is_round_and_lit_from_the_upper_left():
    view = render_view(
        build_mesh([TexturedSolid(make_sphere(0.9), 0.8, gloss=0)], grid_size=48), 70
    )
    assert view[..., 1].mean() / 255 == pytest.approx(np.pi / 4 * 0.97**2, abs=0.01)
    assert view[35, 35, 0] > 1.5 * view[92, 92, 0]


@pytest.mark.parametrize("label", BUILTIN_LABELS)
def test_builtin_silhouettes_match_their_3d_models(label):
    silhouette = render_view(build_mesh(build_parts(label), grid_size=56), 35)[..., 1] > 127
    builtin = load_builtin_class(label).views[7, ..., 1] > 127
    assert (silhouette & builtin).sum() / (silhouette | builtin).sum() > 0.9


def test_rendering_reproduces_the_builtin_views(tmp_path, monkeypatch):
    monkeypatch.setattr(renderer, "BUILTIN_LABELS", ("die",))
    monkeypatch.setattr(renderer, "VIEW_COUNT", 2)
    renderer.render_builtin_objects(tmp_path)
    gray, alpha = (
        np.asarray(Image.open(path), float) for path in get_sprite_sheet_paths(tmp_path, "die")
    )
    builtin = np.vstack(load_builtin_class("die").views[::36])
    assert abs(np.dstack([gray * (alpha > 0), alpha]) - builtin).mean() < 1
