"""The two databases, behind one protocol. Importing this package loads no driver."""
