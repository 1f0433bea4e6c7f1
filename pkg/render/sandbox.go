package render

import "github.com/eyewall-k8s/eyewall/pkg/config"

// SandboxImage returns the one of Images that a host's runtime is to start pods' sandboxes from.
func SandboxImage(c *config.Cluster) string { return image(c, pauseImage) }
