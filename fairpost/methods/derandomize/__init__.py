"""A stochastic classifier's probabilities become fixed decisions."""
