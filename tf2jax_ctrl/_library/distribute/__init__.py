"""`tf.distribute`: synchronous replicas on JAX's devices.

What differs by replica is one array with a row for each. `strategy.run` is a node whose subgraph is one
replica's code. It compiles under `shard_map` where it can, and elsewhere the replicas take turns.
"""
