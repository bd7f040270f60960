"""Validated reading of the TOML files that define the built-in lessons and presets."""

import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from hnet_viewer.errors import InputError

_get_type_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def read_toml[Content](path: Path, schema: type[Content]) -> Content:
    """Parse the TOML file `path` as an instance of `schema`.

    Raises
    ------
    InputError
        If it is not UTF-8 TOML, or violates `schema`. The message names the invalid key.
    """
    adapter: TypeAdapter[Content] = _get_type_adapter(schema)
    try:
        return adapter.validate_python(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(
            f"{path}: {'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
        ) from error
    except ValueError as error:
        raise InputError(f"{path}: is not valid UTF-8 TOML: {error}") from error
