"""A file for each format. Each is a `base.Format`."""
