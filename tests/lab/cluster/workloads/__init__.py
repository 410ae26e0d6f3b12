"""Simulated results of pods: each module has `run(pod, node, world)`, giving an Outcome or None."""
