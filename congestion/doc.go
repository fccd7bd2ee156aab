// Package congestion is congestion control, class 0x21: the settings by which switches
// mark packets and adapters slow down, their logs, and a client that reads and writes them.
//
// No capability bit announces the class. A node without it refuses with
// [mad.StatusUnsupportedAttribute] or stays silent. A wrong CC_Key also ends in a timeout.
//
// Where the open sources disagree on a layout, this package follows libibmad, and the
// type says so.
package congestion

//go:generate go run ../cmd/madgen
