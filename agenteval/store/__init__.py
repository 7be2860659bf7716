"""What is kept on disk: the cache, recent runs, baselines and reviews."""
