"""What one tenant may use of a cluster: requests a second, model calls in flight, and spend a day."""
