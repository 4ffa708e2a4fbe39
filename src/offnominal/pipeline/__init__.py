"""The stages put together: learning from a table, and streaming a table through what was learned."""
