// Package version reports the version of the running binary.
package version

import "runtime/debug"

// release is set by the linker for release and container builds, which may have
// no VCS metadata.
var release string

// String returns the release version if set, or else the module version from the build information.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}
