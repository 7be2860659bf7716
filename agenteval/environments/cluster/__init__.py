"""The executor for a Dask cluster. Its workers only run processes and pass HTTP on.

The gateway stays with the command, so the cache, the budget and each model's limits are one for the whole cluster.
"""
