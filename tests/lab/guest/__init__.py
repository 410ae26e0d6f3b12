"""What runs inside a node, as /opt/lab/guest. Standard library only."""
