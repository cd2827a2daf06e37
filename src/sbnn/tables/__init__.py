"""From files and data frames to numbers: reading, the schema, and what counts as novel."""
