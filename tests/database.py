"""A test's view of one database."""

import uuid
from dataclasses import dataclass, fields
from pathlib import Path

from airflow_provider_etlsql.backends.connection import Database, EmbeddedFile
from airflow_provider_etlsql.load.loader import load
from airflow_provider_etlsql.load.options import LoadOptions
from airflow_provider_etlsql.schema.deploy.deploying import deploy
from airflow_provider_etlsql.schema.deploy.planning import plan
from airflow_provider_etlsql.schema.options import DeployOptions
from airflow_provider_etlsql.sources.files import FileSource
from airflow_provider_etlsql.sources.locations.file import File
from airflow_provider_etlsql.sources.options import FileOptions
from airflow_provider_etlsql.sources.queries.source import QuerySource, Selection
from airflow_provider_etlsql.sources.queries.tsql import TsqlReadable
from airflow_provider_etlsql.tsql.names import Name
from airflow_provider_etlsql.tsql.scripts import batches


def counts(result):
    """The counts of a load that are not zero, having checked that they add up."""
    assert result.rows_read == result.inserted + result.updated + result.unchanged + result.rejected + result.flagged
    names = ("inserted", "updated", "unchanged", "deleted", "rejected", "flagged")
    return {name: getattr(result, name) for name in names if getattr(result, name)}


@dataclass
class Db:
    database: Database
    folder: Path

    @property
    def embedded(self):
        return isinstance(self.database, EmbeddedFile)

    def run(self, *scripts):
        with self.database.open() as backend:
            for script in scripts:
                for _, sql in batches(script):
                    backend.execute(sql)

    def rows(self, sql, *parameters):
        with self.database.open() as backend:
            return backend.rows(sql, parameters)

    def value(self, sql, *parameters):
        return self.rows(sql, *parameters)[0][0]

    def all(self, table="t"):
        return self.rows(f"SELECT * FROM {table} ORDER BY 1")

    def source(self, reshape=None, **selection):
        return QuerySource(TsqlReadable(self.database), Selection(**selection), reshape)

    def work_tables(self):
        with self.database.open() as backend:
            return [
                name for name in backend.table_names("etlsql") if name.startswith(("stage_", "rows_", "done_", "part_"))
            ]

    def file(self, content, name="data.csv"):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, source, table="t", run=None, **options):
        """Load text, bytes, a path or a source."""
        for_file = {each.name: options.pop(each.name) for each in fields(FileOptions) if each.name in options}
        if isinstance(source, str | bytes):
            source = self.file(source)
        if isinstance(source, Path):
            source = FileSource([File.at(source, source.name)], FileOptions(**for_file))
        return load(self.database, source, LoadOptions(table=table, **options), run)

    def columns(self, table="t"):
        """Each column's type, with NOT NULL where it is that."""
        with self.database.open() as backend:
            found = backend.table(Name.parse(table))
        return found and {
            each.name.lower(): f"{each.type}{' NOT NULL' * (not each.nullable)}" for each in found.columns
        }

    def key(self, table="t"):
        with self.database.open() as backend:
            return [name.lower() for name in backend.table(Name.parse(table)).primary_key]

    def project(self, content):
        """A path stays as it is. A text, or a dictionary of them by file name, is written to a new folder."""
        if isinstance(content, Path):
            return content
        folder = self.folder / uuid.uuid4().hex
        for name, text in ({"objects.sql": content} if isinstance(content, str) else content).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder

    def plan(self, content, **options):
        return plan(self.database, self.project(content), DeployOptions(**options))

    def deploy(self, content, approved=None, **options):
        return deploy(self.database, self.project(content), DeployOptions(**options), approved=approved)

    def converge(self, content, **options):
        """Deploy, and make sure that the next plan is empty."""
        applied = self.deploy(content, **options)
        again = self.plan(content, **options)
        assert (again.script(), again.blockers) == ("", [])
        return applied
