"""Values of geography and geometry."""
