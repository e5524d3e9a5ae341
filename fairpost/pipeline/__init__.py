"""What all runs share: opening inputs, the driver of fits, deciding rows and finishing."""
