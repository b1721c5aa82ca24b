"""From bare ids to a model's inputs: pairs, templates, truncation, padding, masks and offsets."""
