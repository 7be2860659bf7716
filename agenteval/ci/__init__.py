"""Only `cache_guard` is here, because users' CI files run it under this name."""
