"""Work out the steps from a database to a project. Nothing here touches a database."""
