"""The T-SQL of the mode history."""
