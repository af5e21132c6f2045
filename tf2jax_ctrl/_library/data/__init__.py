"""`tf.data`.

A dataset is an element spec and a handle on a `Pipeline`, which lives on the host and passes flat lists
of NumPy arrays from stage to stage. Each transformation works out the new spec at once, and makes the new
pipeline in a host node, so the same code builds a dataset eagerly and inside a graph.

A pass is a tree of `Stream`s, one for each stage. Their state is in named fields, which `states` stores.
"""
