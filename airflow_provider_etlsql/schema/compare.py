"""Work out the steps from a database's definitions to a project's. Nothing here touches a database."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from airflow_provider_etlsql.schema import compare_others, ordering
from airflow_provider_etlsql.schema.compare_tables import TableChanges, add_part, compare_table, drop_part, part_label
from airflow_provider_etlsql.schema.equivalence import Wanted, same_module, same_table
from airflow_provider_etlsql.schema.objects import (
    Key,
    describe,
    function_kind,
    is_schema_bound,
    key_of,
    matches,
    mentioned_in,
    mentions,
    module_sql,
    name_of,
    object_key,
)
from airflow_provider_etlsql.schema.project import Project
from airflow_provider_etlsql.schema.renames import Renamed
from airflow_provider_etlsql.schema.steps import Phase, Plan, Step
from airflow_provider_etlsql.tsql import render
from airflow_provider_etlsql.tsql.model import (
    Check,
    Definition,
    ForeignKey,
    Hidden,
    Index,
    Module,
    Part,
    Sequence,
    Table,
    Unmanaged,
)
from airflow_provider_etlsql.tsql.names import Name, literal, quote

_ATTACHMENTS = ("permission", "property", "membership")
_ENVIRONMENTAL = (*_ATTACHMENTS, "role", "unmanaged")  # They differ between databases by design, so are no drift.
_KIND_ORDER = ("role", "schema", "type", "sequence", "table type")


def compare(
    project: Project, stored: Mapping[Key, Wanted], renamed: Renamed, drop: bool, allowed: Collection[str]
) -> Plan:
    return _Comparison(project, stored, renamed, drop, allowed).plan


class _Comparison:
    def __init__(
        self, project: Project, stored: Mapping[Key, Wanted], renamed: Renamed, drop: bool, allowed: Collection[str]
    ) -> None:
        self._project, self._stored, self._renamed, self._drop, self._allowed = project, stored, renamed, drop, allowed
        self._live = renamed.live
        self._unmanaged = {each.name.lower(): each for each in self._live.values() if isinstance(each, Unmanaged)}
        self._wanted = dict(sorted(project.definitions.items(), key=_creation_order))
        self._tables: dict[Name, TableChanges] = {}
        self._changed: set[Name] = set()  # what views must be refreshed for
        self._rebuilt: set[Name] = set()  # what is dropped and made again
        self._lost: set[str] = set()  # the names of what loses its permissions and properties on the way
        self._gone: list[str] = []
        self.plan = Plan(renamed.steps(), notes=list(project.notes))
        self._take_out_uncomparable()
        self._compare_tables()
        self._find_rebuilt()
        self._drop_extras()
        self._make_way_for_keys()
        self._table_steps()
        self._module_steps()
        self._other_steps()
        self._sort()

    def _add(self, step: Step, key: Key, owner: Name | None = None) -> None:
        self.plan.steps.append(replace(step, place=step.place or self._project.places.get(key), owner=owner))

    def _take_out_uncomparable(self) -> None:
        for key, wanted in list(self._wanted.items()):
            live = self._live.get(key) or self._unmanaged.get(name_of(wanted).lower() if key[0] == "object" else "")
            place = self._project.places[key]
            if isinstance(wanted, Unmanaged):
                self.plan.blockers.append(f"{place}: {describe(wanted)} is not supported. Exclude it.")
            elif isinstance(live, Unmanaged):
                self.plan.blockers.append(f"{place}: in the database, {describe(live)} is not supported. Exclude it.")
            elif isinstance(live, Hidden) or (wanted.kind == "permission" and ("object",) in self._live):
                self.plan.notes.append(f"Not compared, because the catalog does not show it: {describe(wanted)}")
                if isinstance(wanted, Module) or wanted.kind == "permission":
                    sql = [module_sql(wanted, "ALTER")] if isinstance(wanted, Module) else render.create(wanted)
                    self.plan.unverified.append(
                        Step(Phase.ATTACHMENTS, f"restate {describe(wanted)}", tuple(sql), place)
                    )
            elif live and live.kind != wanted.kind and not (isinstance(live, Module) and isinstance(wanted, Module)):
                self.plan.blockers.append(
                    f"{place}: {name_of(wanted)} is a {live.kind} in the database and a {wanted.kind} in the project."
                )
            else:
                continue
            del self._wanted[key]

    def _compare_tables(self) -> None:
        functions = {
            wanted.name
            for key, wanted in self._wanted.items()
            if isinstance(wanted, Module)
            and isinstance(live := self._live.get(key), Module)
            and not same_module(wanted, live)
        }
        for key, live in self._live.items():
            if not isinstance(live, Table):
                continue
            declared = self._wanted.get(key)
            wanted = self._stored.get(key) or Wanted(*[declared if isinstance(declared, Table) else live] * 2)
            if live.kind == "table type":
                if (
                    not same_table(wanted, live)
                    or [c.name.lower() for c in live.columns] != [c.name.lower() for c in wanted.stored.columns]
                    or len(live.parts) > len(wanted.stored.parts)
                ):
                    self._rebuilt.add(live.name)
                continue
            names = [each.name for each in live.columns + live.parts if each.name]
            spared = {name.lower() for name in names if matches(f"{live.name}.{name}", self._project.excluded)}
            renames = {old.lower() for old, _ in self._renamed.columns[live.name]}
            changes = self._tables[live.name] = compare_table(
                wanted, live, functions if declared else (), renames, spared
            )
            self.plan.blockers += changes.blockers
            self.plan.notes += (
                f"Not renamed: the {part_label(live.name, part)} is called {found.name} in the database"
                for found, part in changes.kept
                if isinstance(part, ForeignKey) and part.name and part.name.lower() != (found.name or "").lower()
            )
            if changes.column_steps or renames:
                self._changed.add(live.name)

    def _find_rebuilt(self) -> None:
        """Schema-bound modules must make way for a change to what they use, and any module for a table type."""
        modules = [each for each in self._live.values() if isinstance(each, Module)]
        disturbed = {
            name
            for name, changes in self._tables.items()
            if changes.altered or changes.removed or self._renamed.columns[name]
        }
        disturbed |= self._renamed.tables.keys()
        types = set(self._rebuilt)
        for live in modules:
            wanted = self._wanted.get(key_of(live))
            if isinstance(wanted, Module) and not same_module(wanted, live):
                disturbed.add(live.name)
                if function_kind(wanted) != function_kind(live) or wanted.table != live.table:
                    self._rebuilt.add(live.name)
        self._rebuilt |= {each.name for each in modules if types and not mentions(each).isdisjoint(types)}
        self._rebuilt |= {
            each.name
            for each in ordering.dependants(
                disturbed | self._rebuilt | {*self._renamed.tables.values()}, modules, is_schema_bound
            )
        }
        self._rebuilt |= {each.name for each in modules if each.table in self._rebuilt}
        views = {each.name for each in modules if each.kind == "view"}
        for name in sorted(self._rebuilt | (disturbed & views), key=str):  # ALTER VIEW drops them too.
            if any(other.startswith(f"{name}.".lower()) for other in self._unmanaged):
                self.plan.blockers.append(f"Changing {name} would lose its indexes, which are not managed.")

    def _drop_extras(self) -> None:
        extras = [
            each
            for key, each in self._live.items()
            if key not in self._project.definitions and not isinstance(each, Hidden)
        ]
        unmanaged = [each.name for each in self._project.definitions.values() if isinstance(each, Unmanaged)]
        for live in sorted(extras, key=lambda each: _creation_order(((), each)), reverse=True):
            if (
                live.kind in _ATTACHMENTS
                or matches(name_of(live), self._project.excluded)
                or matches(name_of(live), unmanaged)
            ):
                continue
            if not self._drop or live.kind in _ENVIRONMENTAL:
                (self.plan.notes if live.kind in _ENVIRONMENTAL else self.plan.extras).append(
                    f"Only in the database: {describe(live)}" if live.kind in _ENVIRONMENTAL else describe(live)
                )
                continue
            if isinstance(live, Sequence) and str(live.name).lower() not in self._allowed:
                self.plan.blockers.append(
                    f"Dropping the {describe(live)} would lose its current value. To accept that, allow {live.name}."
                )
            self._gone.append(name_of(live))
            if isinstance(live, Table) and live.kind == "table":
                self.plan.steps += (
                    drop_part(live.name, key) for key in self._tables.pop(live.name).live.all(ForeignKey)
                )
            self._add(compare_others.drop(live), (), live.name if isinstance(live, Module) else None)
        for changes in self._tables.values():
            for part in list(changes.extras):
                if self._drop:
                    changes.drop_extra(part)
                else:
                    self.plan.extras.append(part_label(changes.live.name, part))

    def _make_way_for_keys(self) -> None:
        """A foreign key must make way for a change to the columns or the unique index that it points at."""
        for changes in self._tables.values():
            for key, _ in list(changes.kept):
                if isinstance(key, ForeignKey) and (parent := self._tables.get(key.parent)):
                    columns = {name.lower() for name in key.parent_columns}
                    indexes = [
                        {name.lower() for name in p.columns}
                        for p in parent.dropped
                        if isinstance(p, Index) and p.unique
                    ]
                    if columns & (parent.altered | parent.removed) or columns in indexes:
                        changes.make_way(key)

    def _table_steps(self) -> None:
        for name, changes in self._tables.items():
            for step in changes.column_steps:
                self._add(step, object_key(name), name)
            self.plan.steps += (drop_part(name, part) for part in sorted(changes.dropped, key=_is_clustered))
            self._add_parts(name, changes.added)
            self._lost |= {
                f"{name}.{each}".lower() for each in (*changes.removed, *(part.name for part in changes.dropped))
            }
            declared = self._wanted.get(object_key(name))
            self._gone += (
                f"{name}.{each}"
                for each in changes.removed
                if not (isinstance(declared, Table) and declared.column(each))
            )
            self._gone += (
                f"{name}.{p.name}"
                for p in changes.dropped
                if (p.name or "").lower() not in {(q.name or "").lower() for q in changes.added}
            )
        for key, table in self._wanted.items():
            if not isinstance(table, Table):
                continue
            stored: list[Table | Index] = [table, *table.all(Index)]
            for subject in (each for each in stored if each.storage and key in self._live):
                self.plan.notes.append(f"Not compared: {', '.join(subject.storage)} of {subject.name or table.name}")
            if table.kind == "table type" and (key not in self._live or table.name in self._rebuilt):
                sql = (*(compare_others.drop(table).sql if key in self._live else ()), *render.create(table))
                self._add(
                    Step(Phase.TYPES, f"{'replace' if key in self._live else 'create'} {describe(table)}", sql), key
                )
            elif key not in self._live:
                # A check may call a function that reads this very table.
                later: list[Part] = [c for c in table.all(Check) if mentioned_in(c.expression, "")]
                later += table.all(ForeignKey)
                now = replace(table, parts=tuple(part for part in table.parts if part not in later))
                self._add(Step(Phase.OBJECTS, f"create {describe(table)}", tuple(render.create(now))), key, table.name)
                self._add_parts(table.name, later)

    def _add_parts(self, table: Name, parts: list[Part]) -> None:
        for part in sorted(parts, key=_is_clustered, reverse=True):
            self.plan.steps.append(replace(add_part(table, part), place=self._project.place_of(table, part)))

    def _module_steps(self) -> None:
        modules = {key: each for key, each in {**self._live, **self._wanted}.items() if isinstance(each, Module)}
        modules = {
            key: each for key, each in modules.items() if key in self._wanted or not matches(str(each.name), self._gone)
        }
        written = set()
        for key, module in modules.items():
            live = self._live.get(key)
            phase = Phase.OBJECTS if module.kind in ("view", "function") else Phase.ROUTINES
            if live and module.name in self._rebuilt:
                self._add(compare_others.drop(live), key, module.name)
            verb = "CREATE" if not isinstance(live, Module) or module.name in self._rebuilt else "ALTER"
            sql = []
            if verb == "CREATE" or (isinstance(live, Module) and not same_module(module, live)):
                sql.append(module_sql(module, verb))
                written.add(module.name)
            enabled = True if sql or not isinstance(live, Module) else live.enabled  # ALTER TRIGGER enables it.
            if module.table and module.enabled != enabled:
                sql.append(
                    f"ALTER TABLE {module.table.sql} {'ENABLE' if module.enabled else 'DISABLE'} "
                    f"TRIGGER {quote(module.name.name)};"
                )
            if sql:
                self._add(Step(phase, f"{verb.lower()} {describe(module)}", tuple(sql)), key, module.name)
        self._lost |= {str(name).lower() for name in self._rebuilt}
        altered = {name for name in written if object_key(name) in self._live}
        stale = ordering.dependants(
            self._changed | altered, modules.values(), lambda each: function_kind(each) in ("view", "inline")
        )
        for module in stale:
            if module.name not in written and not is_schema_bound(module):
                call = (
                    f"EXEC {'sp_refreshview' if module.kind == 'view' else 'sp_refreshsqlmodule'} "
                    f"{literal(module.name.sql)};"
                )
                self._add(Step(Phase.OBJECTS, f"refresh {describe(module)}", (call,)), key_of(module), module.name)

    def _other_steps(self) -> None:
        moved = [str(new) for new, old in self._renamed.tables.items() if new.key[0] != old.key[0]]

        def is_lost(definition: Definition) -> bool:
            if definition.kind == "permission" and matches(name_of(definition), moved):
                return True  # ALTER SCHEMA ... TRANSFER drops an object's permissions.
            parts = name_of(definition).lower().split(".")
            return definition.kind in _ATTACHMENTS and any(
                ".".join(parts[:n]) in self._lost for n in range(2, len(parts) + 1)
            )

        for key, wanted in self._wanted.items():
            if isinstance(wanted, Table | Module):
                continue
            live = None if is_lost(wanted) else self._live.get(key)
            for outcome in compare_others.alter(wanted, live) if live else [compare_others.create(wanted)]:
                self.plan.blockers.append(outcome) if isinstance(outcome, str) else self._add(outcome, key)
            if isinstance(wanted, Sequence) and isinstance(live, Sequence) and wanted.start not in (None, live.start):
                self.plan.notes.append(
                    f"The {describe(wanted)} started elsewhere. It is not restarted, as numbers could repeat."
                )
        for key, live in self._live.items():
            if live.kind not in _ATTACHMENTS or key in self._project.definitions or matches(name_of(live), self._gone):
                continue
            if is_lost(live):
                self.plan.steps.append(compare_others.create(live))
            elif matches(name_of(live), self._project.excluded):
                continue
            elif self._drop and self._is_managed(live):
                self.plan.steps.append(compare_others.drop(live))
            else:
                self.plan.notes.append(f"Only in the database: {describe(live)}")

    def _is_managed(self, attachment: Definition) -> bool:
        """Dropping never takes access from a user, nor from a role that the project does not create."""
        return attachment.kind == "property" or ("role", getattr(attachment, "grantee", "").lower()) in self._wanted

    def _sort(self) -> None:
        def ranks_in(definitions: Mapping[Key, Definition], phase: Phase) -> dict[Name, int]:
            owners = {step.owner for step in self.plan.steps if step.phase == phase}
            return ordering.ranks(
                each
                for key, each in definitions.items()
                if isinstance(each, Table | Module) and key[0] == "object" and each.name in owners
            )

        making, dropping = (
            ranks_in({**self._live, **self._wanted}, Phase.OBJECTS),
            ranks_in(self._live, Phase.DROP_MODULES),
        )

        def position(step: Step) -> tuple[int, int]:
            if step.owner and step.phase in (Phase.OBJECTS, Phase.DROP_MODULES):
                return step.phase, making[step.owner] if step.phase == Phase.OBJECTS else -dropping[step.owner]
            return step.phase, step.phase == Phase.TYPES and " table type " in step.summary

        self.plan.steps.sort(key=position)


def _creation_order(item: tuple[Key, Definition]) -> int:
    return _KIND_ORDER.index(item[1].kind) if item[1].kind in _KIND_ORDER else len(_KIND_ORDER)


def _is_clustered(part: Part) -> bool:
    return isinstance(part, Index) and bool(part.clustered)
