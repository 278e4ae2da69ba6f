"""How a file's bytes become rows of cells."""
