"""The exception types for errors that are reported to the user."""

from collections.abc import Collection
from numbers import Integral
from typing import override


class InputError(ValueError):
    """Invalid input: a file, array or argument that cannot be used.

    Parameters
    ----------
    message : str
        Names the input and the cause. Line breaks are replaced with spaces.

    Examples
    --------
    >>> try:
    ...     hv.Model.default().with_parameters(gamma1=2)
    ... except hv.InputError as error:
    ...     print("gamma1" in str(error))
    True
    """

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))  # It may quote a file or a library.


class UnregisteredNameError(InputError):
    """A name that is neither built in nor registered, such as that of a pooling function.

    If a dataclass raises it while a file loads, the file is reported with `file_message`
    instead of as damaged.

    Parameters
    ----------
    parameter : str
        The field that has the name, such as "pooling".
    name : object
        The value received.
    known_names : collection of str
        The accepted values.
    register_function : str
        The function of `hv` that adds a name, such as "register_pooling".
    """

    def __init__(
        self, parameter: str, name: object, known_names: Collection[str], register_function: str
    ) -> None:
        super().__init__(
            f"{parameter} must be one of {', '.join(known_names)}, or a name registered with "
            f"hv.{register_function}, got {name!r}"
        )
        self._arguments = parameter, name, tuple(known_names), register_function
        self.file_message = (
            f"requires {parameter}={name!r}, which is not registered. In Python, call "
            f"hv.{register_function} with that name before opening the file"
        )

    @override
    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._arguments  # A process pool pickles exceptions.


def check_integer(name: str, value: object, minimum: int, maximum: int) -> None:
    """Raise `InputError` unless the parameter `name` is an integer in the inclusive range."""
    if not (isinstance(value, Integral) and minimum <= int(value) <= maximum):
        raise InputError(
            f"{name} must be an integer from {minimum} to {maximum}, got {value!r:.60}"
        )
