from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.engine.panels import cnn_curves
from hnet_viewer.engine.state.view_state import ViewState
from tests.engine.small_models import get_small_model
from tests.gui.driver import make_small_workspace


def get_curves(driver, panel_id):
    """Return the curves of HNet and the CNN in the plot with the id `panel_id`."""
    spec = driver.find_widget(panel_id).spec
    return spec.renderer(driver.output, None).render().chart.curves


def read_first_tile(panel):
    return panel.image.tiles.get_tile_view(panel.image.pixels, 0)


def test_competition_changes_only_the_side_of_hnet(launch_window):
    workspace = make_small_workspace().with_model(get_small_model())
    scene = replace(workspace.scene, background=hv.sample_photograph("cat")[80:176, 120:216].copy())
    driver = launch_window(
        replace(workspace.with_new_scene(scene), view_state=ViewState("tuning", "cnn"))
    )
    tiles = [
        read_first_tile(driver.find_widget(name)) & 255 for name in ("hnet_maps1", "cnn_maps1")
    ]
    assert tiles[0].std() > 10
    assert tiles[0].mean() == pytest.approx(tiles[1].mean(), abs=2)

    hnet_decoding, cnn_decoding = get_curves(driver, "cnn_decoding")
    assert hnet_decoding.name == "HNet: not trained on all these classes"
    stimuli = hv.create_varied_stimuli(images_per_class=cnn_curves.IMAGES_PER_CLASS)
    expected = hv.decode_layers(workspace.model, stimuli.images, stimuli.labels)
    assert hnet_decoding.y == pytest.approx(list(expected.values()))
    assert cnn_decoding.y[-1] > 0.8 > cnn_decoding.y[0] == expected["pixels"]

    hnet_before, cnn_before = get_curves(driver, "cnn_orientation")
    maps = {name: driver.find_widget(name).image.pixels for name in ("hnet_maps1", "cnn_maps1")}
    driver.drag_slider("gamma1", 0.9)
    hnet_after, cnn_after = get_curves(driver, "cnn_orientation")
    assert hnet_after.y.sum() < 0.6 * hnet_before.y.sum()
    assert np.array_equal(cnn_after.y, cnn_before.y)
    assert not np.array_equal(driver.find_widget("hnet_maps1").image.pixels, maps["hnet_maps1"])


def test_a_silent_layer_has_no_tuning_curve(launch_window):
    workspace = make_small_workspace()
    ablated_planes = frozenset((0, plane) for plane in range(workspace.model.layers[0].plane_count))
    view_state = ViewState("custom", panels=("cnn_position",))
    driver = launch_window(replace(workspace, ablated_planes=ablated_planes, view_state=view_state))
    hnet_curve, cnn_curve = get_curves(driver, "cnn_position")
    assert (hnet_curve.name, len(hnet_curve.y)) == ("HNet: no tuned plane", 0)
    assert cnn_curve.y.max() > 0.9
