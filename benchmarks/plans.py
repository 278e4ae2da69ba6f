"""Deploy a project of 100 and of 1,000 objects, then plan it again."""

from statistics import median_low

from benchmarks.harness import measure, report, workspace
from tests.database import Db

OBJECTS = """CREATE TABLE dbo.t{n} (id int PRIMARY KEY, name nvarchar(50), own{n} decimal(9, {scale}),
    at datetime DEFAULT GETDATE(), n int CHECK (n BETWEEN 0 AND 9))
GO
CREATE INDEX ix{n} ON dbo.t{n} (name)
GO
CREATE VIEW dbo.v{n} AS SELECT id, name FROM dbo.t{n}
GO
CREATE PROCEDURE dbo.p{n} @id int AS DELETE FROM dbo.t{n} WHERE id = @id"""


def make_project(folder, objects):
    return Db(None, folder).project({f"{n}.sql": OBJECTS.format(n=n, scale=n % 5) for n in range(objects // 4)})


def deploy(database, project):
    yield
    Db(database, None).deploy(project)


def plan(database, project):
    __import__("mssql_python")
    yield
    assert not Db(database, None).plan(project).drifted()


def plans():
    for objects in (100, 1000):
        with workspace() as (database, folder):
            project = make_project(folder, objects)
            report("deploy", "deploy", objects, *measure(deploy, database, project))
            report("plan", "plan", objects, *median_low(measure(plan, database, project) for _ in range(3)))
