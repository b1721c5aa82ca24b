"""Where work runs: `batch` shares one call between processes, and `tasks` a whole corpus."""
