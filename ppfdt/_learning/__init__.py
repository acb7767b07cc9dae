"""Take one stream of batches through the priors and the trees."""
