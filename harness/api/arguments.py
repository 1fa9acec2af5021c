"""Checks the arguments of a public function against its annotations."""

import inspect
import os
import reprlib
from collections import abc
from contextlib import suppress
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from harness.utils.errors import HarnessError, format_unknown_name

_TYPE_NAMES = {NoneType: "None", os.PathLike: "a path", abc.Mapping: "a dict", np.ndarray: "array"}


class _TypeMismatchError(Exception):
    pass


def check_argument_types(function: abc.Callable[..., Any]) -> abc.Callable[..., Any]:
    """Wrap `function`, so that a call that its signature does not allow raises `HarnessError`.

    It receives NumPy scalars as Python's, and a Series or another iterable as a list.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def call_function(*args: Any, **kwargs: Any) -> Any:
        for name in kwargs.keys() - signature.parameters.keys():
            raise HarnessError(format_unknown_name("option", name, signature.parameters))
        try:
            call = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise HarnessError(f"Invalid call of {function.__name__}: {error}.") from None
        for name, value in call.arguments.items():
            call.arguments[name] = _convert_argument(value, signature.parameters[name])
        return function(*call.args, **call.kwargs)

    return call_function


def _convert_argument(value: Any, parameter: inspect.Parameter) -> Any:
    if value is None and parameter.default == ():
        return ()
    if isinstance(value, abc.Iterator):  # each alternative of a union may iterate over it
        value = list(value)
    try:
        return _convert_value(value, parameter.annotation)
    except _TypeMismatchError:
        shown = "" if hasattr(value, "shape") else f" ({reprlib.repr(value)})"
        raise HarnessError(
            f"Invalid {parameter.name} of type {type(value).__name__}{shown}: "
            f"expected {_describe_type(parameter.annotation)}."
        ) from None


def _convert_value(value: Any, annotation: Any) -> Any:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if isinstance(value, np.generic):
        value = value.item()
    if origin is Any:
        return value
    if origin in (Union, UnionType):
        # An alternative that needs no conversion has precedence.
        for option in sorted(arguments, key=lambda option: not _is_instance(value, option)):
            with suppress(_TypeMismatchError):
                return _convert_value(value, option)
    elif origin is Literal:  # the function names the valid choices
        return _convert_value(value, type(arguments[0]))
    elif origin is abc.Sequence:
        if _is_list_like(value):
            return [_convert_value(item, arguments[0]) for item in value]
    elif origin is abc.Mapping:
        if isinstance(value, abc.Mapping):
            return {_convert_value(key, arguments[0]): item for key, item in value.items()}
    elif origin is type:
        if isinstance(value, type) and issubclass(value, arguments[0]):
            return value
    elif origin in (int, float):
        if isinstance(value, Integral if origin is int else Real) and not isinstance(value, bool):
            return value
    elif origin is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    elif isinstance(value, origin):
        return value
    raise _TypeMismatchError


def _is_instance(value: Any, annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    return isinstance(origin, type) and isinstance(value, origin)


def _is_list_like(value: Any) -> bool:
    is_excluded = isinstance(value, str | bytes | abc.Mapping) or getattr(value, "ndim", 1) != 1
    return isinstance(value, abc.Collection) and not is_excluded


def _describe_type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(_describe_type, arguments)))
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin is abc.Sequence:
        return "a list" if arguments[0] is Any else f"a list of ({_describe_type(arguments[0])})"
    if origin is type:
        return f"a subclass of {arguments[0].__name__}"
    return _TYPE_NAMES.get(origin, origin.__name__)
