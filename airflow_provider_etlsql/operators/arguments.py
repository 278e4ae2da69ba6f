"""An operator's arguments: taken from options classes, checked when the DAG is parsed, and converted once rendered."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import asdict
from functools import cache, wraps
from inspect import Parameter
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

from airflow_provider_etlsql.arguments.convert import to_type
from airflow_provider_etlsql.arguments.declare import REQUIRED, Option, options_of
from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.load.dimension_options import History, Lookup

T = TypeVar("T", bound=type)
F = TypeVar("F", bound=Callable[..., None])

_ATTRIBUTES = {"dry_run": "is_dry_run"}  # BaseOperator has a method called dry_run.
_NOT_TEMPLATED = (
    "self",
    "kwargs",
    "transform",
    "transforms",
    "batch",
)  # Airflow would call a function in a template field.
_NONE_IS_A_CHOICE = ("quote", "escape")  # if it is written in the DAG
_MARKS = {"variable_start_string": "{{", "block_start_string": "{%", "comment_start_string": "{#"}
_OPERATORS: set[type] = set()


def takes(kind: type) -> Callable[[F], F]:
    """Give a constructor an argument, and its operator an attribute, for each option that it has not got yet.

    They go into its signature, which is where Airflow looks for what `default_args` and `expand` may set.
    """

    def decorate(constructor: F) -> F:
        signature = inspect.signature(constructor)
        *own, others = signature.parameters.values()
        added = [
            _parameter(each) for each in options_of(kind) if each.name not in (*signature.parameters, "lock_timeout")
        ]

        @wraps(constructor)
        def construct(self: object, **kwargs: Any) -> None:
            values = {each.name: kwargs.pop(each.name, each.default) for each in added}
            constructor(self, **kwargs)
            for name, value in values.items():
                setattr(self, _ATTRIBUTES.get(name, name), plain(value))

        construct.__signature__ = signature.replace(parameters=[*own, *added, others])  # type: ignore[attr-defined]
        return cast(F, construct)

    return decorate


def checked(constructor: F) -> F:
    """Settle and check all of an operator's arguments once this constructor, its last, has run.

    A mapped task is constructed again as it runs. Then an error would not reach its log, and None is a table's NULL.
    """

    @wraps(constructor)
    def construct(self: Any, **kwargs: Any) -> None:
        constructor(self, **kwargs)
        dag = self.get_dag()
        if dag is None or dag.task_dict.get(self.task_id) is self:
            arguments = {name: getattr(self, _ATTRIBUTES.get(name, name)) for name in _arguments(self.__class__)}
            for name, word in spelled_nones(arguments).items():
                setattr(self, name, word)
            self.check_when_parsed(self.task_id, arguments, dag)

    return cast(F, construct)


def plain(value: Any) -> Any:
    """Groups of options become dictionaries, which Airflow can render and store."""
    if isinstance(value, History | Lookup):
        return asdict(value)
    return (
        list(map(plain, value))
        if isinstance(value, list | tuple) and any(isinstance(each, Lookup) for each in value)
        else value
    )


def argument_names(operator: type) -> set[str]:
    return {*_arguments(operator), "transform"}


def spelled_nones(arguments: Mapping[str, Any]) -> dict[str, str]:
    """Put a word for each None that is a choice, so that it is not taken for the default."""
    return {name: "none" for name in _NONE_IS_A_CHOICE if arguments.get(name, "given") in (None, "", "None")}


def templated(operator: T) -> T:
    """Add the constructor's own arguments to the operator's template fields."""
    own = [_ATTRIBUTES.get(name, name) for name in _own_parameters(operator)]
    operator.template_fields = (*operator.template_fields, *own)  # type: ignore[attr-defined]
    _OPERATORS.add(operator)
    return operator


def convert_arguments(task: Any, given: Collection[str]) -> None:
    """Give each rendered argument its declared type. None, as from a control table's NULL, means the default.

    But an attribute that was `given` a template, or another task's result, may become None only if its type allows it.
    """
    from airflow.sdk import ObjectStoragePath

    for name, parameter in _arguments(task.__class__, ObjectStoragePath).items():
        attribute = _ATTRIBUTES.get(name, name)
        setattr(task, attribute, _converted(parameter, getattr(task, attribute), attribute in given))


def settled_arguments(operator: type, arguments: Mapping[str, Any], dag: Any) -> dict[str, Any]:
    """Convert those of the arguments that no template, mapping or other task can change, and leave out the rest.

    A user's subclass may yet change any of them.
    """
    if operator not in _OPERATORS:
        return {}
    settings = (dag and dag.jinja_environment_kwargs) or {}
    marks = [settings.get(name, default) for name, default in _MARKS.items()]
    return {
        name: _converted(parameter, arguments[name], was_given=False)
        for name, parameter in _arguments(operator).items()
        if name in arguments and _is_settled(arguments[name], marks)
    }


def _is_settled(value: Any, marks: list[str]) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(_is_settled(each, marks) for each in (value.values() if isinstance(value, dict) else value))
    if isinstance(value, str):
        return not any(mark in value for mark in marks)
    return isinstance(value, int | float | None)


def _converted(parameter: Parameter, value: Any, was_given: bool) -> Any:
    name, has_default = parameter.name, parameter.default is not Parameter.empty
    if name == "null_values" and value in ("", "None"):
        raise EtlSqlError(f"null_values is {value!r}, which could mean no value. Write it in a list.")
    if name == "where" and (value == "None" or (value is None and was_given)):
        value = ""  # which is refused. Without its slice, a load would delete from the whole table.
    elif value is None and not was_given and has_default:
        value = parameter.default
    return to_type(name, value, parameter.annotation)


def _parameter(option: Option) -> Parameter:
    """A template may give None for a list or a limit, but not for a switch, a mode or a tolerance."""
    default, annotation = option.default, option.annotation
    if default in ((), {}) or annotation is int:
        default, annotation = None, annotation | None
    if default is REQUIRED:
        default = Parameter.empty
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _ours(operator: type) -> Iterator[type]:
    return (each for each in operator.__mro__ if each in _OPERATORS)


def _own_parameters(operator: type) -> dict[str, Parameter]:
    parameters = inspect.signature(vars(operator)["__init__"]).parameters
    return {name: parameter for name, parameter in parameters.items() if name not in _NOT_TEMPLATED}


@cache
def _arguments(operator: type, storage_path: type = Path) -> dict[str, Parameter]:
    """Airflow's ObjectStoragePath is slow to import, so parsing a DAG does without it."""
    found = {}
    for each in _ours(operator):
        hints = get_type_hints(inspect.unwrap(vars(each)["__init__"]), localns={"ObjectStoragePath": storage_path})
        for name, parameter in _own_parameters(each).items():
            found[name] = parameter.replace(annotation=hints.get(name, parameter.annotation))
    return found
