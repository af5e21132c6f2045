"""TypeSpec and composites: any value to tensors and back, and the join of two specs."""
