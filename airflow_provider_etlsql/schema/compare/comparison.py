"""What the stages of a comparison share: the two sides, what has been found so far, and the plan."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from airflow_provider_etlsql.schema.compare.renames import RenamedCatalog
from airflow_provider_etlsql.schema.compare.steps import Plan, Step
from airflow_provider_etlsql.schema.compare.table_changes import TableChanges
from airflow_provider_etlsql.schema.objects import Key, object_key
from airflow_provider_etlsql.schema.read.project import Project
from airflow_provider_etlsql.tsql.model import Definition, Module, Table
from airflow_provider_etlsql.tsql.names import Name


@dataclass
class Comparison:
    project: Project
    renamed: RenamedCatalog
    plan: Plan
    wanted: dict[Key, Definition] = field(default_factory=dict)  # the project's definitions that can be compared
    tables: dict[Name, TableChanges] = field(default_factory=dict)  # of the live tables that stay
    rebuilt: set[Name] = field(default_factory=set)  # the modules and table types to drop and make again
    gone: list[Definition] = field(default_factory=list)  # the objects to drop for good

    @property
    def live(self) -> dict[Key, Definition]:
        return self.renamed.live

    def live_modules(self) -> list[Module]:
        return [each for each in self.live.values() if isinstance(each, Module)]

    def dropped_modules(self) -> list[Module]:
        """Those to drop, whether or not they come back."""
        names = self.rebuilt | {each.name for each in self.gone if isinstance(each, Module)}
        return [each for each in self.live_modules() if each.name in names]

    def add(self, step: Step, definition_key: Key = (), owner: Name | None = None) -> None:
        self.plan.steps.append(replace(step, place=self.project.places.get(definition_key), owner=owner))

    def declared_table(self, name: Name) -> Table | None:
        found = self.wanted.get(object_key(name))
        return found if isinstance(found, Table) else None
