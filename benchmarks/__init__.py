"""Benchmarks. `make benchmark` runs them on the server that ETLSQL_TEST_MSSQL names."""
