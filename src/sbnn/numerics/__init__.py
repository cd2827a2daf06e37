"""Small numerical tools that know nothing of tables or models."""
