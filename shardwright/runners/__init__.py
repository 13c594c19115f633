"""Where a job runs. Beam lives in a driver process of its own, which the launcher can always stop."""
