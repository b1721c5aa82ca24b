"""Statistics for people and scripts: tables, plots, a page, and a JSON summary."""
