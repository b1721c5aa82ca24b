"""From the bytes of a file to its records. `table` lists the formats."""
