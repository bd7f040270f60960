"""3D models of household objects. Each fits in the cube [-1, 1]³."""

import numpy as np

from hnet_viewer.arrays import Array
from scripts.object_renderer.sdf import (
    TexturedSolid,
    extrude_polygon,
    make_box,
    make_capsule,
    make_cylinder,
    make_ellipsoid,
    make_sphere,
    make_torus,
    revolve_polygon,
)
from scripts.object_renderer.textures import (
    BLACK,
    DARK,
    GRAY,
    LIGHT,
    WHITE,
    get_azimuth,
    mask_band,
    mask_brick_joints,
    mask_disk,
    mask_rectangle,
    mask_stripes,
    mask_text,
    sample_noise,
    stack_layers,
)


def build_mug() -> list[TexturedSolid]:
    """Return the parts of a mug."""

    def texture_glaze(x: Array, y: Array, z: Array) -> Array:
        u, v = get_azimuth(x, z, 3) * 1.25, y + 0.1
        heart = mask_disk(u, v * 1.15 - 0.75 * abs(u) + 0.05, 0.27)
        outside = np.hypot(x, z) > 0.57
        return stack_layers(
            WHITE, (outside & (heart | mask_band(y, 0.46, 0.06) | (y < -0.55)), DARK)
        )

    cup = make_cylinder(0.6, 0.68, 0.05) - make_cylinder(0.52, 0.7).move_by(0, 0.12)
    handle = make_torus(0.35, 0.085).swap_yz().move_by(0.62, 0) - make_cylinder(0.56, 1)
    return [
        TexturedSolid(cup, texture_glaze, 0.5),
        TexturedSolid(handle, LIGHT, 0.5),
        TexturedSolid(make_cylinder(0.53, 0.1).move_by(0, 0.4), BLACK),
    ]


def build_teapot() -> list[TexturedSolid]:
    """Return the parts of a teapot."""

    def texture_glaze(x: Array, y: Array, z: Array) -> Array:
        u, v = get_azimuth(x, z, 6) * 0.66, y + 0.08
        petals = mask_disk(u, v, 0.17 + 0.06 * np.cos(5 * np.arctan2(u, v))) & ~mask_disk(
            u, v, 0.06
        )
        return stack_layers(
            0.3, (petals | mask_band(y, 0.3, 0.035) | mask_band(y, -0.44, 0.03), WHITE)
        )

    spout = make_capsule((0.5, -0.25, 0), (0.77, -0.03, 0), 0.17, 0.11).blend_with(
        make_capsule((0.77, -0.03, 0), (0.92, 0.36, 0), 0.11, 0.07), 0.03
    )
    return [
        TexturedSolid(
            make_ellipsoid(0.64, 0.56, 0.64).move_by(0, -0.08)
            | make_cylinder(0.4, 0.06).move_by(0, -0.6),
            texture_glaze,
            0.6,
        ),
        TexturedSolid(spout - make_sphere(0.05).move_by(0.95, 0.42), LIGHT, 0.6),
        TexturedSolid(make_torus(0.3, 0.065).swap_yz().move_by(-0.64, 0.02), LIGHT, 0.6),
        TexturedSolid(
            make_ellipsoid(0.36, 0.16, 0.36).move_by(0, 0.44)
            | make_torus(0.35, 0.035).move_by(0, 0.42),
            WHITE,
            0.6,
        ),
        TexturedSolid(make_sphere(0.11).move_by(0, 0.68), DARK, 0.6),
    ]


def build_vase() -> list[TexturedSolid]:
    """Return the parts of a vase."""

    def texture_glaze(x: Array, y: Array, z: Array) -> Array:
        zigzag = mask_band(y + 0.5 * abs(get_azimuth(x, z, 7)), 0.08, 0.07)
        rays = (y < -0.42) & (abs(get_azimuth(x, z, 10)) < (-0.42 - y) * 1.1)
        return stack_layers(
            0.8 + 0.06 * sample_noise(x, y, z, 9),
            (mask_band(y, -0.04, 0.27) | rays | mask_band(y, 0.6, 0.08), 0.14),
            (zigzag, WHITE),
        )

    outline = [
        (0, -0.98), (0.42, -0.98), (0.4, -0.9), (0.2, -0.82), (0.55, -0.45), (0.7, 0.1),
        (0.45, 0.38), (0.18, 0.48), (0.22, 0.75), (0.46, 0.9), (0.42, 0.97), (0.25, 0.9),
        (0.1, 0.6), (0, 0.6),
    ]  # fmt: skip
    return [
        TexturedSolid(revolve_polygon(outline, smooth=True), texture_glaze, 0.5),
        TexturedSolid(make_torus(0.21, 0.045).swap_yz().move_by(0.4, 0.48).mirror_x(), DARK),
    ]


def build_bottle() -> list[TexturedSolid]:
    """Return the parts of a bottle."""

    def texture_glass(x: Array, y: Array, z: Array) -> Array:
        u = get_azimuth(x, z, 2) * 1.47
        ink = mask_text("COLA", u, y + 0.35, 0.35) | mask_band(abs(y + 0.35), 0.25, 0.02)
        return stack_layers(
            0.2, (mask_band(y, -0.35, 0.33) & ~ink, WHITE), (mask_band(y, 0.55, 0.09), LIGHT)
        )

    outline = [
        (0, -1), (0.47, -1), (0.47, -0.9), (0.47, 0), (0.47, 0.2), (0.18, 0.42), (0.17, 0.6),
        (0.15, 0.9), (0, 0.9),
    ]  # fmt: skip
    cap = make_cylinder(0.2, 0.09).move_by(0, 0.9)
    return [
        TexturedSolid(revolve_polygon(outline, smooth=True), texture_glass, 0.9),
        TexturedSolid(
            cap, lambda x, y, z: stack_layers(WHITE, (get_azimuth(x, z, 10) > 0.2, GRAY))
        ),
    ]


def build_cactus() -> list[TexturedSolid]:
    """Return the parts of a potted cactus."""

    def texture_ribs(x: Array, y: Array, z: Array) -> Array:
        angle = get_azimuth(np.where(abs(x) > 0.3, abs(x) - 0.53, x), z, 8)
        return stack_layers(
            0.85 - 1.3 * abs(angle), (mask_band(angle, 0, 0.13) & mask_stripes(y, 0.14, 0.3), WHITE)
        )

    plant = make_capsule((0, -0.4, 0), (0, 0.74, 0), 0.22, 0.24)
    for side, elbow, top in ((0.53, 0.05, 0.5), (-0.53, 0.22, 0.62)):
        arm = make_capsule((0, elbow - 0.05, 0), (side, elbow, 0), 0.13) | make_capsule(
            (side, elbow, 0), (side, top, 0), 0.14, 0.15
        )
        plant = plant.blend_with(arm, 0.05)
    pot = revolve_polygon([(0, -1), (0.34, -1), (0.46, -0.4), (0, -0.4)])
    rim = make_cylinder(0.52, 0.09).move_by(0, -0.38) - make_cylinder(0.44, 0.5)
    return [
        TexturedSolid(plant, texture_ribs, 0.15),
        TexturedSolid(
            pot,
            lambda x, y, z: stack_layers(
                LIGHT,
                (mask_band(y + 0.2 * abs(get_azimuth(x, z, 8)), -0.68, 0.05), DARK),
                (y > -0.42, BLACK),
            ),
            0.1,
        ),
        TexturedSolid(rim, WHITE, 0.1),
    ]


def build_clock() -> list[TexturedSolid]:
    """Return the parts of an alarm clock."""

    def texture_dial(x: Array, y: Array, z: Array) -> Array:
        hours = mask_band(np.hypot(x, y), 0.46, 0.06) & mask_band(get_azimuth(x, y, 12), 0, 0.12)
        hands = mask_rectangle(x, y - 0.17, 0.035, 0.21) | mask_rectangle(
            x * np.sign(z) - 0.13, y, 0.17, 0.04
        )
        return stack_layers(WHITE, (hours | hands, BLACK))

    bell = (make_ellipsoid(0.3, 0.25, 0.3) & make_box(1, 0.2, 1).move_by(0, 0.17)) | make_capsule(
        (0, -0.2, 0), (0, 0.27, 0), 0.045
    )
    case = (
        make_cylinder(0.68, 0.36, 0.06).swap_yz()
        - make_cylinder(0.57, 0.1).swap_yz().move_by(0, 0, 0.41).mirror_z()
    )
    feet = make_capsule((0.35, -0.5, 0.12), (0.52, -0.78, 0.32), 0.06).mirror_x().mirror_z()
    return [
        TexturedSolid(
            case, lambda x, y, z: stack_layers(DARK, (mask_band(z, 0, 0.05), LIGHT)), 0.7
        ),
        TexturedSolid(make_cylinder(0.58, 0.33).swap_yz(), texture_dial, 0.1),
        TexturedSolid(
            make_torus(0.62, 0.045).swap_yz().move_by(0, 0, 0.35).mirror_z() | feet, LIGHT, 0.8
        ),
        TexturedSolid(bell.move_by(0, 0.76).rotate_z(-33).mirror_x(), 0.85, 0.9),
        TexturedSolid(make_capsule((0, 0.6, 0), (0, 0.88, 0), 0.035, 0.06), GRAY),
    ]


def build_lamp() -> list[TexturedSolid]:
    """Return the parts of a table lamp."""

    def texture_pleats(x: Array, y: Array, z: Array) -> Array:
        return stack_layers(
            WHITE,
            (mask_band(get_azimuth(x, z, 12), 0, 0.16), 0.55),
            (~mask_band(y, 0.5, 0.33), DARK),
        )

    shade = revolve_polygon(
        [(0, 0.08), (0.76, 0.08), (0.38, 0.9), (0.33, 0.9), (0.4, 0.6), (0, 0.6)]
    )
    foot = revolve_polygon([
        (0, -0.9), (0.15, -0.9), (0.44, -0.55), (0.3, -0.3), (0.07, -0.18), (0.07, 0.2), (0, 0.2),
    ], smooth=True)  # fmt: skip
    chain = make_capsule((0.45, 0.1, 0), (0.45, -0.22, 0), 0.018) | make_sphere(0.055).move_by(
        0.45, -0.25
    )
    return [
        TexturedSolid(shade, texture_pleats, 0.05),
        TexturedSolid(
            foot, lambda x, y, z: stack_layers(0.3, (mask_band(y, -0.55, 0.06), WHITE)), 0.8
        ),
        TexturedSolid(make_cylinder(0.4, 0.055).move_by(0, -0.92) | chain, LIGHT, 0.6),
    ]


def build_gift() -> list[TexturedSolid]:
    """Return the parts of a gift box."""

    def texture_paper(x: Array, y: Array, z: Array) -> Array:
        ribbon = mask_band(x, 0, 0.11) | mask_band(z, 0, 0.11)
        return stack_layers(
            0.88, (mask_stripes(x + y + z, 0.3, 0.35) & (y < 0.12), GRAY), (ribbon, 0.15)
        )

    loop = make_torus(0.19, 0.06).swap_yz().move_by(0.24, 0.6).repeat_radially(4)
    return [
        TexturedSolid(
            make_box(0.6, 0.5, 0.6).move_by(0, -0.25) | make_box(0.66, 0.13, 0.66).move_by(0, 0.25),
            texture_paper,
            0.2,
        ),
        TexturedSolid(loop | make_sphere(0.12).move_by(0, 0.48), 0.28, 0.7),
    ]


def build_house() -> list[TexturedSolid]:
    """Return the parts of a house."""

    def texture_walls(x: Array, y: Array, z: Array) -> Array:
        gable = abs(x) > 0.69
        u, v = np.where(gable, z, abs(x) - 0.42), y + 0.25
        window = (
            mask_rectangle(u, v, 0.16, 0.17) & ~mask_band(u, 0, 0.018) & ~mask_band(v, 0, 0.018)
        )
        door = mask_rectangle(x, y + 0.5, 0.13, 0.3) & (z > 0)
        return stack_layers(
            0.92,
            (y < -0.68, GRAY),
            (window | (gable & mask_disk(z, y - 0.27, 0.1)), BLACK),
            (door, DARK),
        )

    body = extrude_polygon(
        [(-0.55, -0.78), (0.55, -0.78), (0.55, 0.12), (0, 0.64), (-0.55, 0.12)], 0.72
    )
    roof = extrude_polygon(
        [(-0.7, 0.0), (0, 0.64), (0.7, 0.0), (0.73, 0.08), (0, 0.77), (-0.73, 0.08)], 0.8
    )
    chimney = make_box(0.11, 0.25, 0.11).move_by(0.4, 0.66, -0.2) - make_box(
        0.06, 0.2, 0.06
    ).move_by(0.4, 0.9, -0.2)
    return [
        TexturedSolid(body.swap_xz(), texture_walls, 0.05),
        TexturedSolid(
            roof.swap_xz(),
            lambda x, y, z: stack_layers(0.36, (mask_brick_joints(x, y, 0.24, 0.15), 0.16)),
            0.15,
        ),
        TexturedSolid(chimney, LIGHT, 0.05),
    ]


def build_mushroom() -> list[TexturedSolid]:
    """Return the parts of a mushroom."""

    def texture_cap(x: Array, y: Array, z: Array) -> Array:
        radius = np.hypot(x, z)
        low = mask_disk(get_azimuth(x, z, 7) * 0.72, y - 0.25, 0.125)
        high = mask_disk(get_azimuth(z, x, 4) * 0.7, radius - 0.44, 0.13)
        return stack_layers(0.28, (low | high | (radius < 0.12), WHITE))

    dome = revolve_polygon(
        [(0, 0.1), (0.6, 0), (0.98, -0.05), (0.8, 0.45), (0.4, 0.78), (0, 0.82)], smooth=True
    )
    stem = revolve_polygon(
        [(0, -1), (0.5, -1), (0.44, -0.7), (0.27, -0.35), (0.24, 0.2), (0, 0.2)], smooth=True
    )
    return [
        TexturedSolid(dome, texture_cap, 0.5),
        TexturedSolid(stem, lambda x, y, z: 0.85 + 0.12 * sample_noise(x, y / 8, z, 22), 0.05),
        TexturedSolid(
            revolve_polygon([(0, -0.53), (0.44, -0.55), (0.28, -0.38), (0, -0.38)]), GRAY, 0.05
        ),
    ]


BUILDERS = {
    "mug": build_mug,
    "teapot": build_teapot,
    "vase": build_vase,
    "bottle": build_bottle,
    "cactus": build_cactus,
    "clock": build_clock,
    "lamp": build_lamp,
    "gift": build_gift,
    "house": build_house,
    "mushroom": build_mushroom,
}
"""By label, the function that returns the parts of the object."""
