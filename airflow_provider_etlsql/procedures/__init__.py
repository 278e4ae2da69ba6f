"""Stored procedures: one call, or one call for each row, exactly once."""
