"""Builders for PNG chunks and malformed PNG files."""

import io
import struct
import zlib

from PIL import Image


def make_png_chunk(chunk_type, data):
    return (
        struct.pack(">I", len(data))
        + chunk_type
        + data
        + struct.pack(">I", zlib.crc32(chunk_type + data))
    )


def make_truncated_png(width, height):
    """Return a PNG whose header declares `width` × `height`, but which has one pixel of data."""
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "PNG")
    data = file.getvalue()
    return (
        data[:8]
        + make_png_chunk(b"IHDR", struct.pack(">II", width, height) + data[24:29])
        + data[33:]
    )
