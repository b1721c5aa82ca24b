"""One batch, divided between the caller and its worker processes."""
