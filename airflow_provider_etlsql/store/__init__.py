"""The product's own tables, in the `etlsql` schema."""
