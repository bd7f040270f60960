import io
import struct
import zipfile
import zlib

import pytest
from PIL import Image

from hnet_viewer.data.backgrounds import load_backgrounds
from hnet_viewer.data.datasets.loader import read_dataset
from hnet_viewer.data.io import file_listing
from hnet_viewer.errors import InputError


@pytest.fixture
def make_legacy_zip(tmp_path, monkeypatch):
    """Return a function that writes a zip with names in a code page. The reader assumes cp850."""
    monkeypatch.setattr(file_listing, "_LEGACY_ENCODING", "cp850")
    png_file = io.BytesIO()
    Image.new("L", (64, 64)).save(png_file, "PNG")

    def write_zip(names, code_page, with_unicode=False):
        names_by_placeholder = {
            chr(65 + i) * len(n.encode(code_page)): n for i, n in enumerate(names)
        }
        with zipfile.ZipFile(path := tmp_path / "set.zip", "w") as archive:
            for placeholder, name in names_by_placeholder.items():
                member = zipfile.ZipInfo(placeholder)
                if with_unicode:
                    field = (
                        struct.pack("<BI", 1, zlib.crc32(name.encode(code_page))) + name.encode()
                    )
                    member.extra = struct.pack("<HH", 0x7075, len(field)) + field
                archive.writestr(member, png_file.getvalue())
        for placeholder, name in names_by_placeholder.items():
            path.write_bytes(
                path.read_bytes().replace(placeholder.encode(), name.encode(code_page))
            )
        return path

    return write_zip


@pytest.mark.parametrize(("label", "code_page"), [("杯子", "gbk"), ("컵", "cp949")])
@pytest.mark.parametrize("layout", ["{}/1.png", "set/train/{}/1.png", "{}__1.png"])
def test_class_names_in_another_code_page_are_rejected(make_legacy_zip, label, code_page, layout):
    with pytest.raises(InputError, match=r"set\.zip: .*encoding.* extract it"):
        read_dataset(make_legacy_zip([layout.format(label), layout.format("mug")], code_page))


@pytest.mark.parametrize(
    ("label", "code_page"),
    [("télé", "cp850"), ("Öl", "cp850"), ("ソ表", "cp932"), ("кот", "cp866")],
)
def test_the_system_code_page_is_assumed_with_a_note(
    make_legacy_zip, monkeypatch, label, code_page
):
    monkeypatch.setattr(file_listing, "_LEGACY_ENCODING", code_page)
    dataset = read_dataset(make_legacy_zip([f"{label}/1.png"], code_page))
    assert dataset.classes == (label,)
    assert f"encoding of its names; read as {code_page}: {label}." in dataset.notes[0]


@pytest.mark.parametrize(("encoding", "with_unicode"), [("utf-8", False), ("gbk", True)])
def test_utf8_names_need_no_flag(make_legacy_zip, encoding, with_unicode):
    dataset = read_dataset(make_legacy_zip(["杯子/1.png"], encoding, with_unicode))
    assert (dataset.classes, dataset.notes) == (("杯子",), ())


def test_the_encoding_matters_only_for_class_names(make_legacy_zip):
    dataset = read_dataset(make_legacy_zip(["数据/mug/照片.png", "数据/box/照片.png"], "gbk"))
    assert (dataset.classes, dataset.notes) == (("box", "mug"), ())
    assert len(load_backgrounds(make_legacy_zip(["照片.png", "背景.png"], "gbk"))) == 2
