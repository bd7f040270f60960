"""Metric values. One with a denominator of 0 is undefined: NaN in Python, and null in JSON."""

import math
from collections.abc import Mapping
from typing import Annotated

from pydantic import PlainSerializer, ValidatorFunctionWrapHandler, WrapValidator


def encode_metric(value: float) -> float | None:
    """Return `value` for JSON, which has no NaN."""
    return None if math.isnan(value) else value


def encode_metrics(metrics: Mapping[str, float]) -> dict[str, float | None]:
    """Return `metrics` for JSON."""
    return {key: encode_metric(value) for key, value in metrics.items()}


def _decode_metric(value: object, validate_float: ValidatorFunctionWrapHandler) -> float:
    return math.nan if value is None else float(validate_float(value))


type MetricValue = Annotated[float, PlainSerializer(encode_metric), WrapValidator(_decode_metric)]
"""A stored float that may be undefined."""
