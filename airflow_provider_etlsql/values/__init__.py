"""Exact conversion to a SQL type, by value and by array."""
