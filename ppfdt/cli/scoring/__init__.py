"""Use a saved model on the rows of some inputs."""
