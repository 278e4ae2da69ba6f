"""A DuckDB file that runs a subset of T-SQL. Inside the subset it gives SQL Server's answer; outside it, it refuses."""
