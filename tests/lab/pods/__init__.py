"""What real pods need from the lab: images, a registry, and a way for the API server to reach their kubelets."""
