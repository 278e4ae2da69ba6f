"""Make a plan against a live database, and carry it out."""
