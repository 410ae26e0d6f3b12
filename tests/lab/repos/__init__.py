"""Really signed repositories of stand-in packages, with the vendors' names, versions and dependencies."""
