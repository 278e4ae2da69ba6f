"""A batch of T-SQL together with the views, functions and procedures that it uses."""

from __future__ import annotations

from dataclasses import dataclass, field

from airflow_provider_etlsql.backends.base import Backend
from airflow_provider_etlsql.tsql import usage
from airflow_provider_etlsql.tsql.names import Name

_HARMLESS = ("sp_getapplock", "sp_releaseapplock", "sp_set_session_context")
_OUTSIDE = (
    "xp_",
    "sp_oa",
    "sp_invoke_external",
    "sp_execute_external",
    "sp_execute_remote",
    "sp_start_job",
    "sp_send_",
)


@dataclass
class Reach:
    texts: list[str]
    objects: set[str] = field(default_factory=set)  # their last names, in lower case
    other_databases: set[str] = field(default_factory=set)
    uses_another_server: bool = False
    has_unseen_code: bool = False
    calls_unseen_code: bool = False
    calls_outside: bool = False  # something whose effect no ROLLBACK undoes

    @property
    def is_partly_unseen(self) -> bool:
        return self.has_unseen_code or self.calls_unseen_code

    @classmethod
    def of(cls, backend: Backend, sql: str) -> Reach:
        reach, texts, seen = cls([]), [sql], set[Name]()
        while texts:
            reach.texts += texts
            is_called: dict[Name, bool] = {}
            for mention in (each for text in texts for each in usage.mentions(text)):
                if (name := reach._note(mention)) and name not in seen:
                    is_called[name] = is_called.get(name, False) or mention.is_called
            seen |= set(is_called)
            found = backend.module_texts(list(is_called)) if is_called else {}
            reach.has_unseen_code |= None in found.values()
            reach.calls_unseen_code |= any(called and not found.get(name) for name, called in is_called.items())
            texts = [text for text in found.values() if text]
        return reach

    @property
    def changes_data(self) -> bool:
        return self.calls_unseen_code or any(map(usage.changes_data, self.texts))

    def _note(self, mention: usage.Mention) -> Name | None:
        """Return the name if it is one of this database's."""
        parts = mention.parts
        self.objects.update(part.lower() for part in parts[-1:])
        if mention.is_called and parts and parts[-1].lower() in _HARMLESS:
            return None
        self.calls_outside |= mention.is_called and bool(parts) and parts[-1].lower().startswith(_OUTSIDE)
        if len(parts) > 3 or "".join(parts).upper() in ("OPENQUERY", "OPENDATASOURCE"):
            self.uses_another_server = True
        elif len(parts) == 3 and parts[0]:
            self.other_databases.add(parts[0])
        elif parts:
            return Name((parts[-2] if parts[1:] else "") or "dbo", parts[-1])
        self.calls_unseen_code |= mention.is_called
        return None
