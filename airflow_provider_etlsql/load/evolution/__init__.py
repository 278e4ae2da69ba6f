"""Create a load's target, or add and widen its columns, as the source needs."""
