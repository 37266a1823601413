"""Running work: the event loop, the cache, and workers in this process or on Dask."""
