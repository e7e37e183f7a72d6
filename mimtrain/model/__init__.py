"""The plain values that every layer shares: a request, its verb, a run's state and its verdict."""
