"""The loader: check rows against the target, stage them, and apply them in one transaction."""
