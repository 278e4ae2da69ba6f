import csv
import io
from dataclasses import dataclass

import fsspec
import pytest

from airflow_provider_etlsql.export import exporter
from airflow_provider_etlsql.export.options import ExportOptions
from airflow_provider_etlsql.sources.locations import storage


@dataclass
class Place:
    """A folder to export to, as its consumer sees it."""

    fs: object
    protocol: str
    root: str

    def folder(self, name="t.csv"):
        return exporter.folder_at(storage.Place(self.fs, self.protocol, f"{self.root}/{name}"))

    def export(self, db, name="t.csv", run=None, **options):
        selection = {each: options.pop(each) for each in ("table", "sql", "procedure", "parameters") if each in options}
        return exporter.export(
            db.source(**selection or {"table": "t"}), self.folder(name), ExportOptions(**options), run
        )

    def everything(self):
        self.fs.invalidate_cache()
        return sorted(each.removeprefix(f"{self.root}/") for each in self.fs.find(self.root))

    def names(self):
        return [name for name in self.everything() if not name.startswith(".etlsql/")]

    def read(self, name):
        return self.fs.cat_file(f"{self.root}/{name}")

    def write(self, name, data):
        self.fs.pipe_file(f"{self.root}/{name}", data)

    def remove(self, name):
        self.fs.rm_file(f"{self.root}/{name}")

    def rows(self, name):
        return list(csv.reader(io.StringIO(self.read(name).decode("utf-8-sig"), newline="")))[1:]

    def ids(self):
        return sorted(int(row[0]) for name in self.names() for row in self.rows(name))

    def take(self):
        """The ids in all files, which are then gone."""
        ids = self.ids()
        for name in self.names():
            self.remove(name)
        return ids


@pytest.fixture
def local(tmp_path):
    return Place(fsspec.filesystem("file"), "file", str(tmp_path / "out"))


@pytest.fixture
def bucket(s3):
    return Place(s3.fs, "s3", f"{s3.url.removeprefix('s3://')}/out")


@pytest.fixture
def memory(tmp_path):
    """It stands for a store that is not S3."""
    return Place(fsspec.filesystem("memory"), "memory", f"/{tmp_path.name}/out")


@pytest.fixture(params=["local", "bucket", "memory"])
def anywhere(request):
    return request.getfixturevalue(request.param)


def fill(db, ids, more=""):
    db.run(f"CREATE TABLE t (id int, name nvarchar(300){more})")
    add(db, ids)


def add(db, ids):
    db.load("id,name\n" + "".join(f"{n},name {n}\n" for n in ids), mode="append")
