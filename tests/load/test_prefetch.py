import time
from types import SimpleNamespace

import pytest

from airflow_provider_etlsql.validate.prefetch import prefetch


@pytest.mark.parametrize(("size", "ahead"), [(1, 64), (4 << 20, 12), (1 << 30, 8)])
def test_it_reads_as_far_ahead_as_memory_allows(size, ahead):
    made = []
    with prefetch(made.append(n) or SimpleNamespace(n=n, nbytes=size) for n in range(100)) as items:
        while len(made) < ahead:
            time.sleep(0.01)
        time.sleep(0.05)
        assert len(made) == ahead
        assert [each.n for each in items] == list(range(100))
