"""From a pipeline's description to the arrays that the engine runs on."""
