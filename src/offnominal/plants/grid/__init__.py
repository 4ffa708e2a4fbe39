"""Three areas under automatic generation control, and false-data attacks on them."""
