"""Leave out the rows that the target has already, so that a reload sends only what has changed."""
