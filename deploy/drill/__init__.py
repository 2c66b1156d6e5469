"""A disaster drill for a cluster, on one Linux machine: `sudo python -m deploy.drill`."""
