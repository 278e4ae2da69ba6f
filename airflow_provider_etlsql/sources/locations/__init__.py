"""Where a file is, and how it gets onto local disk."""
