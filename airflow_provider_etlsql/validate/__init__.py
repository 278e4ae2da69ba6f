"""Check a source's rows against the columns or parameters that they feed."""
