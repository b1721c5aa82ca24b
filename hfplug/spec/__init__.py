"""From a tokenizer.json to a validated, immutable description of its pipeline."""
