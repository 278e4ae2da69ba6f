"""Drop folders: load each file once, and archive it."""
