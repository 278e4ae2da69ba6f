import sys

from airflow_provider_etlsql.load import modes
from tests.database import counts

KEEP = """
from airflow_provider_etlsql.load.modes.base import Mode

class Keep(Mode):
    matches_by_key = True

    def plan(self, apply):
        apply.plan_updates()
        apply.result.updated = 0
        apply.plan_inserts()

MODE = Keep()
"""


def test_a_new_mode_is_one_new_file(db, tmp_path, monkeypatch):
    (tmp_path / "keep.py").write_text(KEEP)
    monkeypatch.setattr(modes, "__path__", [*modes.__path__, str(tmp_path)])
    monkeypatch.delitem(sys.modules, f"{modes.__name__}.keep", raising=False)
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT t VALUES (1, 1)")
    result = db.load("id,n\n1,5\n2,2\n", mode="keep")
    assert (counts(result), db.all()) == ({"inserted": 1, "unchanged": 1}, [(1, 1), (2, 2)])
