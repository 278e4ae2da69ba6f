"""What the stages of a comparison share: the two sides, what has been found so far, and the plan."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from airflow_provider_etlsql.schema.compare.renames import Renamed
from airflow_provider_etlsql.schema.compare.steps import Plan, Step
from airflow_provider_etlsql.schema.compare.table_changes import TableChanges
from airflow_provider_etlsql.schema.objects import Key, object_key
from airflow_provider_etlsql.schema.read.project import Project
from airflow_provider_etlsql.schema.read.script_checks import signed_again
from airflow_provider_etlsql.tsql.model import Definition, Hidden, Module, Table
from airflow_provider_etlsql.tsql.names import Name


@dataclass
class Comparison:
    project: Project
    renamed: Renamed
    wanted: dict[Key, Definition]  # the project's definitions that can be compared
    plan: Plan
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

    def refuse_to_unsign(self, name: Name) -> None:
        self.plan.blockers += signature_blockers(self.project, self.live.get(object_key(name)))


def signature_blockers(project: Project, live: Definition | None) -> list[str]:
    """A signature cannot be restored without the certificate's private key."""
    if not isinstance(live, Module | Hidden) or not live.signed or live.name in signed_again(project.after):
        return []
    return [
        f"{live.name} is signed, and altering or refreshing it drops the signature. "
        "Sign it again in the post-deployment script, with ADD SIGNATURE."
    ]
