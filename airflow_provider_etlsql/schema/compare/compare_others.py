"""Compare the objects that depend on little: schemas, roles, alias types, sequences, permissions and properties."""

from __future__ import annotations

from dataclasses import replace

from airflow_provider_etlsql.schema.compare.steps import Phase, Risk, Step
from airflow_provider_etlsql.schema.objects import ATTACHMENTS, describe
from airflow_provider_etlsql.tsql import render
from airflow_provider_etlsql.tsql.model import (
    AliasType,
    Definition,
    Module,
    Owned,
    Permission,
    Property,
    Sequence,
    Table,
)
from airflow_provider_etlsql.tsql.names import literal, quote
from airflow_provider_etlsql.tsql.types import INTEGER_RANGES

_CREATE_PHASES = {"schema": Phase.PRINCIPALS, "role": Phase.PRINCIPALS, "type": Phase.TYPES, "sequence": Phase.TYPES}
_DROP_PHASES = {"table": Phase.DROP_TABLES, **dict.fromkeys(ATTACHMENTS, Phase.ATTACHMENTS)}


def create(definition: Definition) -> Step:
    phase, sql = _CREATE_PHASES.get(definition.kind, Phase.ATTACHMENTS), render.create(definition)
    if isinstance(definition, Owned) and definition.kind == "role" and (definition.owner or "").lower() == "dbo":
        sql.append(
            "IF USER_NAME() <> 'dbo' EXEC "
            f"({literal(f'ALTER AUTHORIZATION ON ROLE::{quote(definition.name)} TO dbo')});"
        )
    return Step(
        phase,
        f"{'add' if phase == Phase.ATTACHMENTS else 'create'} {describe(definition)}",
        tuple(sql),
    )


def refusal(wanted: Definition, live: Definition) -> str | None:
    """Say why an object cannot be changed, if it cannot."""
    match wanted, live:
        case Owned(_, "schema", str(owner)), Owned(_, _, str(current)) if owner.lower() != current.lower():
            return (
                f"The {describe(wanted)} belongs to {current}, not {owner}. "
                "Changing that drops permissions, so do it by hand."
            )
        case Owned(_, "role", str(owner)), Owned(_, _, str(current), True) if owner.lower() != current.lower():
            return (
                f"The {describe(wanted)} belongs to {current}, not {owner}. "
                "Changing that drops the permissions that others have on the role, so do it by hand."
            )
        case AliasType(), AliasType() if wanted != live:
            return f"The {describe(wanted)} differs, and SQL Server cannot alter a type. Give the new one a new name."
        case Sequence(), Sequence() if wanted.type != live.type:
            return f"The type of the {describe(wanted)} differs, and cannot be altered in place."
    return None


def change(wanted: Definition, live: Definition | None) -> Step | None:
    """The step that creates or alters an object, unless it is as it should be."""
    summary = f"alter {describe(wanted)}"
    match wanted, live:
        case _, None:
            return create(wanted)
        case Owned(name, "role", str(owner)), Owned(_, _, str(current)) if owner.lower() != current.lower():
            return Step(Phase.PRINCIPALS, summary, (f"ALTER AUTHORIZATION ON ROLE::{quote(name)} TO {quote(owner)};",))
        case Sequence(), Sequence() if replace(_bounded(wanted), start=live.start) != _bounded(live):
            options = render.sequence_options(wanted) + ("" if wanted.cache or not live.cache else " CACHE")
            return Step(Phase.TYPES, summary, (f"ALTER SEQUENCE {wanted.name.sql} {options};",))
        case Property(), Property() if wanted.value != live.value:
            return Step(Phase.ATTACHMENTS, summary, (render.property_call("update", wanted),))
        case Permission(), Permission() if wanted.state != live.state:
            return Step(Phase.ATTACHMENTS, summary, (*drop(live).sql, *render.create(wanted)))
    return None


def drop(definition: Definition) -> Step:
    risks: tuple[Risk, ...] = ()
    match definition:
        case Permission():
            cascade = " CASCADE" * definition.state.endswith("OPTION")
            sql = f"REVOKE {render.permission_clause(definition)} FROM {quote(definition.grantee)}{cascade};"
        case Property():
            sql = render.property_call("drop", definition)
        case Owned(name, kind):
            sql = f"DROP {kind.upper()} {quote(name)};"
        case Table() | Module() | AliasType() | Sequence():
            sql = f"DROP {definition.kind.split()[-1].upper()} {definition.name.sql};"
        case _:
            raise TypeError(f"{definition} is never dropped")
    if isinstance(definition, Table) and definition.kind == "table":
        risks = (Risk(definition.name, None, "1 = 1", "rows would be lost", str(definition.name)),)
    return Step(
        _DROP_PHASES.get(definition.kind, Phase.DROP_THE_REST), f"drop {describe(definition)}", (sql,), risks=risks
    )


def _bounded(sequence: Sequence) -> Sequence:
    low, high = INTEGER_RANGES.get(
        sequence.type.name, (1 - 10**sequence.type.precision, 10**sequence.type.precision - 1)
    )
    return replace(
        sequence,
        minimum=low if sequence.minimum is None else sequence.minimum,
        maximum=high if sequence.maximum is None else sequence.maximum,
    )
