"""A random change to a table with rows ends in an empty plan and the same rows, or in a refusal and no change."""

from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_etlsql.errors import EtlSqlError
from tests.conftest import on_babelfish

FAMILIES = {
    "number": (["tinyint", "int", "bigint", "decimal(5,1)", "decimal(9,2)"], ["NULL", "1", "200"]),
    "text": (["nvarchar(2)", "nvarchar(6)", "varchar(6)", "nvarchar(30)"], ["NULL", "'a'", "N'é'"]),
}
LARGER = {
    "int": "70000",
    "bigint": "5000000000",
    "decimal(5,1)": "1.5",
    "decimal(9,2)": "1.25",
    "nvarchar(6)": "'abcdef'",
    "nvarchar(30)": "'abcdefgh'",
}
NAMES = {"a": "number", "b": "number", "c": "text", "d": "text"}


def versions(nullability):
    def column(family):
        return st.tuples(st.sampled_from(FAMILIES[family][0]), st.sampled_from(nullability), st.booleans())

    return st.fixed_dictionaries({}, optional={name: column(family) for name, family in NAMES.items()})


def project(version):
    columns = "".join(f", {name} {kind} {null}" for name, (kind, null, _) in version.items())
    indexes = "".join(f"CREATE INDEX ix_{name} ON t ({name});" for name, (_, _, indexed) in version.items() if indexed)
    return f"CREATE TABLE t (id int PRIMARY KEY{columns}); {indexes}"


def values(db, names):
    rows = db.rows(f"SELECT {', '.join(['id', *names])} FROM t ORDER BY id")
    return [[Decimal(value) if isinstance(value, int) else value for value in row] for row in rows]


def test_random_changes(db):
    limited = not db.embedded and on_babelfish()  # It cannot change nullability.
    outcomes = set()

    @settings(max_examples=8 if limited else 40)
    @given(data=st.data())
    def evolve(data):
        before, after = (data.draw(versions(["NULL"] if limited else ["NULL", "NULL", "NOT NULL"])) for _ in range(2))
        db.run("DROP TABLE IF EXISTS t")
        db.deploy(project(before))
        for id in range(2):
            cells = [
                data.draw(st.sampled_from([*FAMILIES[NAMES[name]][1][null != "NULL" :], LARGER.get(kind, "1")]))
                for name, (kind, null, _) in before.items()
            ]
            db.run(f"INSERT INTO t VALUES ({', '.join([str(id), *cells])})")
        everything, kept = values(db, before), [name for name in before if name in after]
        expected, dropped = values(db, kept), values(db, [name for name in before if name not in after])
        try:
            db.converge(project(after))
        except EtlSqlError as error:
            outcomes.add("refused")
            assert "The deploy is refused" in str(error)  # noqa: PT017
            assert (db.plan(project(before)).steps, values(db, before)) == ([], everything)
        else:
            outcomes.add("applied")
            assert values(db, kept) == expected
            assert all(value is None for row in dropped for value in row[1:])

    evolve()
    assert outcomes == {"refused", "applied"}
