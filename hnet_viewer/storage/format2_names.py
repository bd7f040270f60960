"""The names that format 2 stored and format 3 has changed. Only the migration reads them."""

_WORKSPACE = {
    "sees_drawing": "uses_drawing",
    "muted": "ablated_planes",
    "look": "view_state",
    "pin": "baseline",
}
_SCENE = {
    "has_truth": "has_ground_truth",
    "labelled": "annotations",
    "colour": "color",
    "is_portrait": "is_single_object",
}
_OBJECT_CLASS = {"frame": "template_size", "taught": "is_taught"}
_FIELD_STATE = {"carried": "referenced_override"}

RENAMED_FIELDS: frozendict[str, dict[str, str]] = frozendict(
    lesson={"chapter": "builtin_key"},
    question={"right": "correct_index"},
    answer={"screen": "workspace"},
    workspace=_WORKSPACE,
    pin=_WORKSPACE,
    screen=_WORKSPACE,
    model={"trained": "trained_parameters"},
    layers={
        "classes": "unit_classes",
        "extents": "box_sizes",
        "frames": "reference_sizes",
        "allowances": "classification_offsets",
    },
    objects=_OBJECT_CLASS,
    turntable=_OBJECT_CLASS,
    history={"measures": "metrics"},
    rounds={"scores": "score_histograms", "alarms": "hard_negatives"},
    scene=_SCENE,
    drawing=_SCENE,
    items={"turntable": "object_class", "around": "enclosed_label"},
    top_down={"centre": "center"},
    playback={"run": "run_id", "target": "target_iteration"},
    start={"twin": "reference_state", "changes": "convergence_history"},
    state=_FIELD_STATE,
    twin=_FIELD_STATE,
    look={
        "enlarged": "maximized_panel",
        "level": "pyramid_scale",
        "colour": "show_color",
        "compared": "compared_stage",
        "difference": "show_difference",
        "parts": "factorization",
        "dropped": "placement",
        "unit": "unit_index",
        "watched": "replay_position",
        "animated": "is_animating",
        "confused": "confusion_cell",
    },
    probe={"rules": "applied_rule_count", "traced": "traced_cell"},
    dropped={"pulls": "iteration_count"},
    report={"figures": "metrics"},
    sweep={"measure": "metric", "pictured": "image_title"},
    points={"picture": "image"},
    patterns={"picture": "image"},
)
"""New field names by old name, under the old name of the field that holds the object.

The root object stands under the document's kind.
"""

RENAMED_PANELS: frozendict[str, str] = frozendict(
    flow="overview",
    verdicts="detection_table",
    survivors="nms_result",
    strokes="profile_glyphs",
    cards="top_patches",
    cut_outs="training_views",
    alarms="hard_negatives",
    parting="score_histogram",
    now="current",
    neighbours="neighbors",
    posed="aligned_field",
    figures="metrics",
    sweep_pictures="sweep_images",
    rules_working="rules_calculation",
    filter_from="filter_input",
    filter_working="filter_calculation",
    filter_to="filter_output",
    compete_from="compete_input",
    compete_working="compete_calculation",
    compete_to="compete_output",
    pool_from="pool_input",
    pool_working="pool_calculation",
    pool_to="pool_output",
)
"""New panel ids by old id, without the `:argument` and `#tile` suffixes."""

MOVED_PAGES: frozendict[str, dict[str, tuple[str, str]]] = frozendict(
    {
        "steps": {
            page: ("features", page)
            for page in ("filter", "compete", "pool", "detect", "trace", "context")
        },
        "network": {"": ("features", "planes")},
        "profiles": {page: ("learning", page) for page in ("learned", "kernels", "parts")},
        "train": {
            "parts": ("learning", "training"),
            "units": ("learning", "units"),
            "runs": ("learning", "runs"),
        },
        "experiments": {page: ("experiments", page) for page in ("papers", "evaluate")},
        "sweep": {"": ("experiments", "sweep")},
        "compare": {"": ("experiments", "compare")},
    }
)
"""Format 3's (tab, page) by format 2's tab and page. A tab's first page was its default."""
