"""`plug`: a transformers tokenizer that encodes with the engine."""
