"""From the cells of some inputs to the values that a model or a noise takes."""
