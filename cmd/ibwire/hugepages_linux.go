//go:build !go1.27

package main

import _ "unsafe" // for go:linkname

// Where transparent huge pages are always on, the heap's first byte makes Linux clear 2 MiB: a quarter of a short
// command's time, and a fifth of its memory. That is before any init function runs, and //go:debug does not take
// this setting. So it is given to the variable that //go:debug would fill, and holds for the whole run.
//
// The GODEBUG variable still wins, and so do any defaults that the go command links in.
//
// The name is the runtime's own, so the build line admits only the releases of Go that are known to have it.
//
//go:linkname defaultGODEBUG runtime.godebugDefault
var defaultGODEBUG = "disablethp=1"
