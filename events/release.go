package events

import "runtime/debug"

// release is set by a release build.
var release string

// Release names the release of doomstop that this program is built from.
func Release() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
