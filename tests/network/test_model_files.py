import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.data.scene.items import paste_view
from hnet_viewer.errors import InputError
from hnet_viewer.network import layers

FIXTURE_PATH = Path(__file__).parents[1] / "fixtures" / "model-1.hmodel"
"""A format-1 file. Never regenerate it: every release must load these exact bytes."""


def write_modified_copy(directory, change):
    with (
        zipfile.ZipFile(FIXTURE_PATH) as old,
        zipfile.ZipFile(directory / "edited.hmodel", "w") as new,
    ):
        envelope = json.loads(old.read("document.json"))
        change(envelope)
        for name in old.namelist():
            new.writestr(name, json.dumps(envelope) if name == "document.json" else old.read(name))
    return new.filename


def test_format_1_model_gives_the_recorded_detections(minimal_schedule):
    model, image = hv.Model.load(FIXTURE_PATH), np.full((128, 192), 0.3, np.float32)
    for object_class, position in zip(model.objects.objects, [(45, 50), (138, 75)], strict=True):
        paste_view(image, object_class.views[0], *position)
    recorded = json.loads(FIXTURE_PATH.with_suffix(".json").read_text())
    for detection, expected in zip(model.run(image).detections, recorded, strict=True):
        assert (detection.label, detection.x, detection.y, detection.score) == pytest.approx(
            expected, abs=0.02
        )
    assert hv.refit(model.with_parameters(gamma1=0.6)).labels == ("mug", "duck")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda envelope: envelope.update(version=99), "newer HNet Viewer"),
        (lambda envelope: envelope.update(kind="lesson"), "is a lesson, not a model"),
        (lambda envelope: envelope["content"].pop("layers"), "damaged model: layers"),
        (lambda envelope: envelope["content"].update(color=1), "color: Unexpected"),
        (lambda envelope: envelope["content"]["labels"].pop(), "labels must be 2 distinct"),
        (lambda envelope: envelope["content"]["layers"].reverse(), "damaged"),
        (lambda envelope: envelope["content"]["parameters"].update(sigma1=1e9), "sigma1 must be"),
        (lambda envelope: envelope["content"]["recipe"].update(units=0), "units must be"),
    ],
)
def test_invalid_content_error_names_the_file_and_cause(change, cause, tmp_path):
    with pytest.raises(InputError, match=rf"edited\.hmodel.*{cause}"):
        hv.Model.load(write_modified_copy(tmp_path, change))


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: data[:-100], lambda data: data[:2000] + data[2100:]]
)
def test_corrupt_file_is_rejected(corrupt, tmp_path):
    (tmp_path / "bad.hmodel").write_bytes(corrupt(FIXTURE_PATH.read_bytes()))
    with pytest.raises(InputError, match=r"bad\.hmodel"):
        hv.Model.load(tmp_path / "bad.hmodel")


def test_spectra_cache_evicts_least_recently_used():
    active_layer = hv.Model.load(FIXTURE_PATH).layers[2]
    others = [replace(active_layer) for _ in range(2 * layers.SPECTRA_CACHE_SIZE)]
    cached, evicted = active_layer.spectra, others[0].spectra
    for units in others[1:]:
        np.testing.assert_array_equal(units.spectra, cached)
        assert active_layer.spectra is cached
    assert others[0].spectra is not evicted
