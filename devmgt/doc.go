// Package devmgt is device management, class 0x06, by which an initiator finds the
// controllers of an I/O unit and their services, such as SRP storage targets.
//
// [Client.Controllers] is the call for most uses. A port that serves the class has
// smp.CapDeviceManagement; on Linux that is one with ib_srpt loaded.
package devmgt

//go:generate go run ../cmd/madgen
