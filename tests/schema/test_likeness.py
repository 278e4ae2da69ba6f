"""A plan infers unchanged tables from a sample."""

from dataclasses import replace

import pytest

from airflow_provider_etlsql.schema.compare.equivalence import DesiredTable
from airflow_provider_etlsql.schema.deploy import likeness
from airflow_provider_etlsql.tsql.definitions import read_definition
from airflow_provider_etlsql.tsql.tokens import Reader

TABLE = "CREATE TABLE t{0} (id{0} int PRIMARY KEY, n {1} CHECK (n BETWEEN 0 AND {2}), at datetime DEFAULT GETDATE())"


def table(n, kind="int", most=9):
    [found] = read_definition(Reader(TABLE.format(n, kind, most)))
    return found


def test_only_the_same_expression_on_the_same_types_is_inferred():
    first, same, *others = tables = [table(0), table(1), table(2, most=8), table(3, kind="real")]
    assert likeness.samples(tables) == [first, *others]
    parts = tuple(
        replace(each, expression="restated") if each.__class__.__name__ == "Check" else each for each in first.parts
    )
    known = likeness.Likeness([DesiredTable(first, replace(first, parts=parts))])
    assert "restated" in repr(known.infer(same).stored)
    assert list(map(known.infer, others)) == [None, None]


@pytest.mark.server
def test_a_table_that_has_drifted_is_found_among_its_likes(db, sent):
    project = "\nGO\n".join(TABLE.format(n, "int", 9) for n in range(4))
    db.deploy(
        project.replace(
            "t3 (id3 int PRIMARY KEY, n int CHECK (n BETWEEN 0 AND 9)", "t3 (id3 int PRIMARY KEY, n int CHECK (n > 0)"
        )
    )
    sent.clear()
    script = db.plan(project).script()
    assert ("[t3]" in script, "[t2]" in script) == (True, False)
    assert sum(each.startswith("CREATE TABLE") for each in sent) == 2
