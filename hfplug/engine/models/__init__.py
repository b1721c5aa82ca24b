"""The models, which turn one piece of text into ids."""
