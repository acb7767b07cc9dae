"""A weighted pool of learners: for owners of unlike noises, merged models and Dask's lanes."""
