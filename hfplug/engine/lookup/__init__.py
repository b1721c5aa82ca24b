"""Read-mostly tables that the steps and the models share."""
