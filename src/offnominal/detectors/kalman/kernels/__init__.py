"""The compiled filter. One copy serves every model, whose equations it calls by address."""
