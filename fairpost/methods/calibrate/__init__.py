"""`calibrate`: probabilities that are right on every group that some columns describe."""
