"""Stand-ins for the operators.

A module may have `reconcile(world)`, `run(pod, node, world)` for its operands' pods, and `resources(node, world)` for
what its device plugin offers. Where `real` can run an operator's own controller, the stand-in for that is a module
apart from the pods.
"""
