"""3D models of toys and games. Each fits in the cube [-1, 1]³."""

from itertools import product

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
    mask_disk,
    mask_rectangle,
    mask_stripes,
    mask_text,
    sample_noise,
    stack_layers,
)


def build_pawn() -> list[TexturedSolid]:
    """Return the parts of a chess pawn."""

    def texture_wood(x: Array, y: Array, z: Array) -> Array:
        return np.asarray(0.84 + 0.06 * np.sin(44 * x + 9 * y + 4 * sample_noise(x, y / 3, z, 4)))

    stem = revolve_polygon([
        (0, -0.8), (0.56, -0.8), (0.54, -0.6), (0.26, -0.45), (0.15, 0.1), (0.2, 0.35), (0, 0.35),
    ], smooth=True)  # fmt: skip
    rings = (
        make_ellipsoid(0.38, 0.075, 0.38).move_by(0, 0.28)
        | make_torus(0.36, 0.05).move_by(0, -0.52)
        | make_cylinder(0.6, 0.05).move_by(0, -0.95)
    )
    return [
        TexturedSolid(
            stem
            | make_sphere(0.35).move_by(0, 0.63)
            | make_cylinder(0.6, 0.08, 0.07).move_by(0, -0.82),
            texture_wood,
            0.6,
        ),
        TexturedSolid(rings, DARK, 0.6),
    ]


def build_die() -> list[TexturedSolid]:
    """Return the parts of a die."""

    def texture_pips(x: Array, y: Array, z: Array) -> Array:
        marked = np.zeros(x.shape, bool)
        for depth, u, v, number in ((y, x, z, 1), (z, x, y, 5), (x, z, y, 3)):
            two = [(-1, -1), (1, 1)]
            pairs = [*two, (-1, 1), (1, -1), (-1, 0), (1, 0)]
            for side, count in ((1, number), (-1, 7 - number)):
                for i, j in pairs[: count // 2 * 2] + [(0, 0)] * (count % 2):
                    marked |= (side * depth > 0.6) & mask_disk(u - 0.34 * i, v - 0.34 * j, 0.13)
        return stack_layers(WHITE, (marked, BLACK))

    return [TexturedSolid(make_box(0.68, 0.68, 0.68, 0.1) & make_sphere(1.02), texture_pips, 0.4)]


def build_duck() -> list[TexturedSolid]:
    """Return the parts of a rubber duck."""
    body = (
        make_ellipsoid(0.74, 0.46, 0.58)
        .move_by(-0.08, -0.38)
        .blend_with(make_capsule((-0.55, -0.3, 0), (-0.86, 0.08, 0), 0.25, 0.07), 0.15)
    )
    wings = make_ellipsoid(0.42, 0.22, 0.14).rotate_z(-15).move_by(-0.15, -0.28, 0.5).mirror_z()
    bill = make_ellipsoid(0.26, 0.07, 0.22).rotate_z(10).move_by(0.7, 0.31) | make_ellipsoid(
        0.2, 0.06, 0.18
    ).rotate_z(-12).move_by(0.67, 0.21)
    return [
        TexturedSolid(body.blend_with(make_sphere(0.39).move_by(0.27, 0.38)), 0.9, 0.4),
        TexturedSolid(
            wings,
            lambda x, y, z: stack_layers(
                0.62, (mask_stripes(y + 0.3 * x, 0.13, 0.3) & (x < 0), 0.3)
            ),
        ),
        TexturedSolid(make_torus(0.31, 0.06).rotate_z(-12).move_by(0.21, 0.09), DARK),
        TexturedSolid(bill, 0.33, 0.4),
        TexturedSolid(make_sphere(0.085).move_by(0.46, 0.5, 0.25).mirror_z(), BLACK, 0.9),
    ]


def _build_wheels(x: float, y: float, z: float, radius: float) -> list[TexturedSolid]:
    """Return a pair of wheels with white hubs, at (`x`, `y`, ±`z`)."""
    tire = make_cylinder(radius, 0.08, 0.05)
    hub = make_cylinder(0.52 * radius, 0.095) - make_cylinder(0.16 * radius, 1)
    return [
        TexturedSolid(solid.swap_yz().move_by(x, y, z).mirror_z(), gray)
        for solid, gray in ((tire, 0.1), (hub, WHITE))
    ]


def build_car() -> list[TexturedSolid]:
    """Return the parts of a car."""

    def texture_cabin(x: Array, y: Array, z: Array) -> Array:
        side = mask_band(x + 0.12, 0, 0.5 - 0.55 * y) & ~mask_band(x, -0.12, 0.035)
        return stack_layers(WHITE, (mask_band(y, 0.3, 0.15) & (side | (abs(z) < 0.3)), 0.1))

    def texture_bodywork(x: Array, y: Array, z: Array) -> Array:
        grille = (x > 0.85) & mask_rectangle(z, y + 0.12, 0.17, 0.09)
        number = stack_layers(WHITE, (mask_text("7", x * np.sign(z), y + 0.14, 0.28), BLACK))
        return stack_layers(
            0.55,
            (mask_band(z, 0, 0.09), WHITE),
            (grille, BLACK),
            (mask_disk(x, y + 0.14, 0.16), number),
        )

    arches = make_cylinder(0.31, 1).swap_yz().move_by(0.54, -0.38).mirror_x()
    return [
        TexturedSolid(
            make_box(0.92, 0.27, 0.47, 0.17).move_by(0, -0.15) - arches, texture_bodywork, 0.7
        ),
        TexturedSolid(
            extrude_polygon([(-0.72, 0), (0.5, 0), (0.22, 0.56), (-0.48, 0.56)], 0.41, 0.09),
            texture_cabin,
            0.7,
        ),
        TexturedSolid(make_sphere(0.1).move_by(0.84, -0.06, 0.3).mirror_z(), WHITE, 0.8),
        TexturedSolid(
            make_capsule((0.92, -0.32, -0.38), (0.92, -0.32, 0.38), 0.06).mirror_x(), LIGHT, 0.8
        ),
        *_build_wheels(0.54, -0.38, 0.42, 0.27),
        *_build_wheels(-0.54, -0.38, 0.42, 0.27),
    ]


def build_train() -> list[TexturedSolid]:
    """Return the parts of a steam locomotive."""

    def texture_cab(x: Array, y: Array, z: Array) -> Array:
        return stack_layers(
            0.85,
            (
                mask_rectangle(x + 0.55, y - 0.3, 0.17, 0.15)
                | mask_rectangle(z, y - 0.34, 0.24, 0.11),
                BLACK,
            ),
        )

    def texture_boiler(x: Array, y: Array, z: Array) -> Array:
        return stack_layers(
            0.33, (mask_stripes(x, 0.3, 0.22) | ((x > 0.76) & mask_disk(z, y, 0.2)), WHITE)
        )

    funnel = revolve_polygon([
        (0, 0.2), (0.1, 0.2), (0.11, 0.45), (0.22, 0.7), (0.17, 0.78), (0.1, 0.7), (0, 0.7),
    ])  # fmt: skip
    plow = extrude_polygon([(0.7, -0.62), (1, -0.62), (0.8, -0.3), (0.7, -0.3)], 0.36)
    return [
        TexturedSolid(make_box(0.3, 0.45, 0.38).move_by(-0.55, 0.12), texture_cab),
        TexturedSolid(
            make_cylinder(0.32, 0.55, 0.07).swap_xy().move_by(0.26, 0), texture_boiler, 0.6
        ),
        TexturedSolid(
            make_box(0.38, 0.05, 0.45).move_by(-0.55, 0.6) | funnel.move_by(0.52, 0), DARK, 0.5
        ),
        TexturedSolid(make_sphere(0.13).move_by(0.08, 0.35), WHITE, 0.6),
        TexturedSolid(make_box(0.85, 0.08, 0.36).move_by(-0.03, -0.36), GRAY),
        TexturedSolid(
            plow, lambda x, y, z: stack_layers(LIGHT, (mask_stripes(z, 0.16, 0.4), DARK))
        ),
        *_build_wheels(-0.5, -0.42, 0.41, 0.34),
        *_build_wheels(0.1, -0.55, 0.41, 0.21),
        *_build_wheels(0.54, -0.55, 0.41, 0.21),
    ]


def build_spaceship() -> list[TexturedSolid]:
    """Return the parts of a spaceship."""

    def texture_hull(x: Array, y: Array, z: Array) -> Array:
        u, v = get_azimuth(x, z, 3) * 0.95, y - 0.2
        checkers = mask_band(y, -0.3, 0.14) & ((get_azimuth(x, z, 5) > 0) ^ (y > -0.3))
        return stack_layers(
            WHITE,
            ((y > 0.55) | checkers, DARK),
            (mask_disk(u, v, 0.18), GRAY),
            (mask_disk(u, v, 0.12), BLACK),
        )

    body = revolve_polygon(
        [(0, -0.7), (0.28, -0.7), (0.48, -0.3), (0.5, 0.25), (0.24, 0.78), (0, 1.04)], smooth=True
    )
    fin = extrude_polygon(
        [(0.25, -0.08), (0.74, -0.44), (0.8, -0.92), (0.55, -0.66), (0.2, -0.6)], 0.045
    )
    nozzle = revolve_polygon([(0, -0.86), (0.24, -0.86), (0.14, -0.6), (0, -0.6)])
    return [
        TexturedSolid(body, texture_hull, 0.6),
        TexturedSolid(fin.repeat_radially(4), 0.7, 0.5),
        TexturedSolid(nozzle, DARK),
    ]


def build_snowman() -> list[TexturedSolid]:
    """Return the parts of a snowman."""

    def texture_snow(x: Array, y: Array, z: Array) -> Array:
        buttons = mask_disk(x, (y + 0.1) % 0.22 - 0.11, 0.06) & mask_band(y, -0.43, 0.33)
        face = mask_disk(abs(x) - 0.12, y - 0.42, 0.05)
        return stack_layers(
            0.93 + 0.05 * sample_noise(x, y, z, 20), ((buttons | face) & (z > 0), BLACK)
        )

    hat = make_cylinder(0.4, 0.03).move_by(0, 0.58) | make_cylinder(0.25, 0.19).move_by(0, 0.77)
    scarf = make_torus(0.28, 0.085).move_by(0, 0.06) | make_capsule(
        (0.2, 0.02, 0.3), (0.3, -0.3, 0.44), 0.07
    )
    arms = make_capsule((0.45, -0.25, 0), (0.85, 0.12, 0), 0.04) | make_capsule(
        (0.7, -0.02, 0), (0.9, -0.08, 0), 0.03
    )
    return [
        TexturedSolid(
            make_sphere(0.56).move_by(0, -0.44) | make_sphere(0.34).move_by(0, 0.33),
            texture_snow,
            0.05,
        ),
        TexturedSolid(hat, lambda x, y, z: stack_layers(0.13, (mask_band(y, 0.68, 0.05), LIGHT))),
        TexturedSolid(
            scarf, lambda x, y, z: stack_layers(DARK, (get_azimuth(x, z, 8) > 0.1, 0.6)), 0
        ),
        TexturedSolid(
            arms.mirror_x() | make_capsule((0, 0.31, 0.3), (0, 0.28, 0.62), 0.065, 0.02), 0.3
        ),
    ]


def build_robot() -> list[TexturedSolid]:
    """Return the parts of a robot."""

    def texture_head(x: Array, y: Array, z: Array) -> Array:
        face = mask_disk(abs(x) - 0.15, y - 0.6, 0.085) | mask_rectangle(x, y - 0.41, 0.18, 0.035)
        return stack_layers(
            0.88, (face & (z > 0), BLACK), ((z < 0) & mask_rectangle(x, y - 0.53, 0.2, 0.1), GRAY)
        )

    def texture_chest(x: Array, y: Array, z: Array) -> Array:
        front = stack_layers(BLACK, (mask_disk(abs(x) - 0.13, y + 0.04, 0.075), WHITE))
        back = stack_layers(LIGHT, (mask_stripes(y, 0.13), BLACK))
        return stack_layers(
            0.65, (mask_rectangle(x, y + 0.06, 0.29, 0.2), np.where(z > 0, front, back))
        )

    limbs = make_capsule((0.52, 0.1, 0), (0.68, -0.3, 0.1), 0.1) | make_capsule(
        (0.21, -0.4, 0), (0.21, -0.85, 0), 0.13
    )
    ends = (
        make_box(0.17, 0.08, 0.28).move_by(0.23, -0.91, 0.06)
        | make_sphere(0.14).move_by(0.7, -0.4, 0.13)
        | make_sphere(0.1).move_by(0.35, 0.54)
    )
    antenna = (
        make_capsule((0, 0.2, 0), (0, 0.9, 0), 0.03)
        | make_sphere(0.07).move_by(0, 0.93)
        | make_cylinder(0.15, 0.1).move_by(0, 0.27)
    )
    return [
        TexturedSolid(make_box(0.34, 0.23, 0.29, 0.07).move_by(0, 0.54), texture_head, 0.5),
        TexturedSolid(make_box(0.43, 0.34, 0.34, 0.06).move_by(0, -0.1), texture_chest, 0.5),
        TexturedSolid(
            limbs.mirror_x(),
            lambda x, y, z: stack_layers(WHITE, (mask_stripes(y, 0.14, 0.4), 0.3)),
            0.5,
        ),
        TexturedSolid(ends.mirror_x() | antenna, DARK, 0.5),
    ]


def build_football() -> list[TexturedSolid]:
    """Return the parts of a football."""

    def texture_panels(x: Array, y: Array, z: Array) -> Array:
        # Truncated icosahedron: each point belongs to the first face that its ray intersects.
        golden_ratio = (1 + 5**0.5) / 2
        signs = list(product((-1, 1), repeat=2))
        pentagons = [np.roll((0, a, b * golden_ratio), k) for a, b in signs for k in range(3)]
        hexagons = [
            np.roll((0, a * golden_ratio, b / golden_ratio), k) for a, b in signs for k in range(3)
        ]
        faces = np.array([*pentagons, *hexagons, *product((-1, 1), repeat=3)])
        faces /= np.linalg.norm(faces, axis=1, keepdims=True)
        faces[:12] /= 1.0265
        projections = np.stack([0.96 * x + 0.28 * y, 0.96 * y - 0.28 * x, z], axis=1) @ faces.T
        second, first = np.sort(projections)[:, -2:].T
        return stack_layers(
            WHITE, (first - second < 0.012, 0.35), (projections.argmax(axis=1) < 12, 0.1)
        )

    return [TexturedSolid(make_sphere(0.9), texture_panels, 0.35)]


def build_penguin() -> list[TexturedSolid]:
    """Return the parts of a penguin."""

    def texture_plumage(x: Array, y: Array, z: Array) -> Array:
        front = mask_disk(x * 1.2, y + 0.3, 0.56) | mask_disk(abs(x) - 0.14, y - 0.56, 0.18)
        eyes = mask_disk(abs(x) - 0.15, y - 0.6, 0.06)
        chevrons = (
            (z < -0.2) & mask_band(y, -0.27, 0.3) & mask_stripes(y - 0.6 * abs(x), 0.24, 0.25)
        )
        return stack_layers(
            0.2 + 0.04 * sample_noise(x, y / 3, z, 25),
            (front & (z > 0) & ~eyes, WHITE),
            (chevrons, LIGHT),
        )

    body = (
        make_ellipsoid(0.57, 0.68, 0.53)
        .move_by(0, -0.26)
        .blend_with(make_sphere(0.39).move_by(0, 0.55), 0.15)
    )
    tail = make_capsule((0, -0.65, -0.3), (0, -0.88, -0.65), 0.18, 0.05)
    flippers = make_ellipsoid(0.09, 0.42, 0.2).rotate_z(32).move_by(0.64, -0.15).mirror_x()
    feet = make_ellipsoid(0.2, 0.08, 0.3).move_by(0.26, -0.9, 0.3).mirror_x()
    return [
        TexturedSolid(body.blend_with(tail), texture_plumage, 0.5),
        TexturedSolid(flippers, 0.42, 0.5),
        TexturedSolid(feet | make_capsule((0, 0.47, 0.35), (0, 0.42, 0.62), 0.1, 0.025), 0.6),
        TexturedSolid(
            make_torus(0.37, 0.07).move_by(0, 0.24),
            lambda x, y, z: stack_layers(WHITE, (get_azimuth(x, z, 9) > 0, GRAY)),
            0,
        ),
    ]


BUILDERS = {
    "pawn": build_pawn,
    "die": build_die,
    "duck": build_duck,
    "car": build_car,
    "train": build_train,
    "spaceship": build_spaceship,
    "snowman": build_snowman,
    "robot": build_robot,
    "football": build_football,
    "penguin": build_penguin,
}
"""By label, the function that returns the parts of the object."""
