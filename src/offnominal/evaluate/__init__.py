"""How well a detector does against labels, or against simulated faults where there are none."""
