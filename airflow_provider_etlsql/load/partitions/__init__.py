"""One load whose source is read in parts, by several tasks."""
