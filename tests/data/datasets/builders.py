"""Builders for small datasets, written to a directory or a ZIP archive."""

import io
import json
import zipfile

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 80, 40
BOX = (10, 8, 50, 28)


def encode_image(pixels, image_format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels).clip(0, 255).astype(np.uint8)).save(
        file, image_format, **options
    )
    return file.getvalue()


def make_box_image(foreground=255, background=0):
    pixels = np.full((HEIGHT, WIDTH), background)
    pixels[BOX[1] : BOX[3], BOX[0] : BOX[2]] = foreground
    return pixels


IMAGE_BYTES = encode_image(np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH, 3)))
MASK_BYTES = encode_image(make_box_image())


def make_image_files(names):
    return dict.fromkeys(names.split(), IMAGE_BYTES)


def to_bytes(content):
    return content.encode() if isinstance(content, str) else content


def write_directory(root, files):
    for name, content in files.items():
        (root / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "set" / name).write_bytes(to_bytes(content))
    return root / "set"


def write_zip(root, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(root / "set.zip", "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return root / "set.zip"


def make_coco_json(labels_by_image, size=(WIDTH, HEIGHT), box=BOX, **fields):
    """Return COCO JSON. `labels_by_image` maps each file name to the labels of its boxes."""
    labels = sorted({label for image_labels in labels_by_image.values() for label in image_labels})
    bbox = [box[0], box[1], box[2] - box[0], box[3] - box[1]]
    images = [
        {"id": index, "file_name": name, "width": size[0], "height": size[1]}
        for index, name in enumerate(labels_by_image)
    ]
    annotations = [
        {"image_id": index, "category_id": 7 + labels.index(label), "bbox": bbox} | fields
        for index, image_labels in enumerate(labels_by_image.values())
        for label in image_labels
    ]
    categories = [{"id": 7 + index, "name": label} for index, label in enumerate(labels)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    return json.dumps(document, ensure_ascii=False, indent=1)


def make_voc_xml(label, filename="stale.jpg", extra=""):
    return f"""<annotation>
  <filename>{filename}</filename>
  <size><width>80</width><height>40</height></size>
  <object>
    <name>{label}</name>{extra}
    <part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>
    <bndbox><xmin>11.0</xmin><ymin>9</ymin><xmax>50</xmax><ymax>28</ymax></bndbox>
  </object>
</annotation>
"""


def make_yolo_row(class_index):
    return f"{class_index} 0.375 0.45 0.5 0.5\n"


def describe_splits(dataset):
    """Return each split's samples as one string of space-separated "path:labels"."""
    return {
        name: " ".join(f"{sample.name}:{'+'.join(sample.labels)}" for sample in samples)
        for name, samples in dataset.splits.items()
    }
