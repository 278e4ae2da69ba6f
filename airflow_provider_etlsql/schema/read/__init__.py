"""Read a project from its files, or extract one from a database."""
