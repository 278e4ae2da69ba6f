"""Let every argument of an operator be a template."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, TypeVar, get_type_hints

from airflow_provider_etlsql.arguments.convert import to_type

T = TypeVar("T", bound=type)

_ATTRIBUTES = {"dry_run": "is_dry_run"}  # BaseOperator has a method called dry_run.
_NOT_TEMPLATED = ("self", "kwargs", "transform", "batch")  # Airflow would call a function in a template field.
_NONE_IS_A_CHOICE = ("quote", "escape")
_OPERATORS: set[type] = set()


class _Argument(NamedTuple):
    name: str
    annotation: Any
    default: Any


def templated(operator: T) -> T:
    """Add the constructor's own arguments to the operator's template fields."""
    own = [_ATTRIBUTES.get(name, name) for name in _parameters(operator)]
    operator.template_fields = (*operator.template_fields, *own)  # type: ignore[attr-defined]
    _OPERATORS.add(operator)
    return operator


def convert_arguments(task: object, given: Collection[str]) -> None:
    """Give each rendered argument its declared type. None, as from a control table's NULL, means the default.

    But an attribute that was `given` a template, or another task's result, may become None only if its type allows it.
    """
    for name, annotation, default in _arguments(type(task)):
        attribute = _ATTRIBUTES.get(name, name)
        value, was_given = getattr(task, attribute), attribute in given
        if name == "where" and (value == "None" or (value is None and was_given)):
            value = ""  # which is refused. Without its slice, a load would delete from the whole table.
        elif (
            value is None and not was_given and default is not inspect.Parameter.empty and name not in _NONE_IS_A_CHOICE
        ):
            value = default
        setattr(task, attribute, to_type(name, value, annotation))


def _parameters(operator: type) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(vars(operator)["__init__"]).parameters
    return {name: parameter for name, parameter in parameters.items() if name not in _NOT_TEMPLATED}


def _arguments(operator: type) -> Iterator[_Argument]:
    from airflow.sdk import ObjectStoragePath

    for each in (each for each in operator.__mro__ if each in _OPERATORS):
        constructor = inspect.unwrap(vars(each)["__init__"])
        annotations = get_type_hints(constructor, localns={"ObjectStoragePath": ObjectStoragePath})
        for name, parameter in _parameters(each).items():
            yield _Argument(name, annotations[name], parameter.default)
