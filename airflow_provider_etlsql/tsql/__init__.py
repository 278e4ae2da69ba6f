"""T-SQL as text: tokens, names, types and definitions. Nothing here touches a database."""
