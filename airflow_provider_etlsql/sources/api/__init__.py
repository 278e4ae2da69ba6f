"""A JSON API's pages as files."""
