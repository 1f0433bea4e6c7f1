//go:build race

package loopback

const race = true

// linkCtl leaves ctl out, since instrumenting Helm takes minutes. So a change to ctl ends no cached pass, and make test caches none.
func linkCtl() any { return nil }
