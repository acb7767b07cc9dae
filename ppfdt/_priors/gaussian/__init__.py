"""Per class, a mixture of Gaussians."""
