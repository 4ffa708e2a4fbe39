"""One module for each area. Each has `races()`, on inputs that it makes itself."""
