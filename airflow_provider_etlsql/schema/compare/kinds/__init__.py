"""One handler for each kind of object: how it is compared, created, changed and dropped."""
