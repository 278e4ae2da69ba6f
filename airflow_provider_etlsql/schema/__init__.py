"""Database projects: read, compare, plan, deploy and extract."""
