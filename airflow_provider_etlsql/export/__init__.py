"""Write a table, a query or a procedure's result to files."""
