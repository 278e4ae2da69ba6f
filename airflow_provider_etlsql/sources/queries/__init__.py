"""Rows from a database."""
