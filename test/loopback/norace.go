//go:build !race

package loopback

import "github.com/eyewall-k8s/eyewall/pkg/cli/ctl"

const race = false

func linkCtl() any { return ctl.Command() }
