"""SavedModels and GraphDefs: reading them into this package's graph, and writing that graph as them."""
