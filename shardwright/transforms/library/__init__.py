"""The public transforms. They take and give single samples, and inside run the build's own, on chunks."""
