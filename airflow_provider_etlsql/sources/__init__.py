"""Where rows come from. Every source yields batches of Arrow arrays."""
