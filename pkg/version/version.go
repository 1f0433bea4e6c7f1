// Package version names the release of the running program.
package version

import "runtime/debug"

// release is set by the linker.
var release string

// String returns the release, else the module version that the Go tool recorded, else "devel".
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
