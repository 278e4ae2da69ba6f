"""From an operator's or a command's arguments to typed options."""
