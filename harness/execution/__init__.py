"""Jobs, workers, and the local and Dask executors."""
