package fuzz

import (
	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

// Headers generates common headers, of requests and responses in the SM, SA, performance and vendor
// classes. A NearlyValid one has any value in some of its fields.
func Headers(v Validity) *rapid.Generator[mad.Header] {
	const plainVendorClass, vendorClassWithOUI = 0x09, 0x30
	return rapid.Custom(func(t *rapid.T) mad.Header {
		class := oneOf(t, mad.ClassSM, mad.ClassSMDirected, mad.ClassSA, mad.ClassPerf, plainVendorClass, vendorClassWithOUI)
		h := mad.Header{
			BaseVersion: mad.BaseVersion, Class: class, ClassVersion: rawmad.Version(class),
			Method: oneOf(t, usualMethods(class)...), AttributeID: oneOf(t, catalog.Of(class, 0)...).ID,
			TID: unsigned[mad.TID](t, 64), Modifier: unsigned[uint32](t, 32),
		}
		if class == mad.ClassSMDirected {
			h.ClassSpecific = uint16(upTo(t, 63))
		}
		if method, ok := class.ResponseMethod(h.Method); ok && maybe(t) {
			h.Method = method
			h.Status = oneOf(t, 0, mad.StatusBusy, mad.StatusBadVersion, mad.StatusUnsupportedMethod, mad.StatusUnsupportedAttribute, mad.StatusInvalidValue)
			if class == mad.ClassSMDirected {
				h.Status |= mad.StatusDirection
			}
		}
		spoil(t, v, &h,
			func(t *rapid.T, h *mad.Header) { h.Method = unsigned[mad.Method](t, 8) },
			func(t *rapid.T, h *mad.Header) { h.AttributeID = unsigned[mad.AttributeID](t, 16) },
			func(t *rapid.T, h *mad.Header) { h.Status = unsigned[mad.Status](t, 16) },
			func(t *rapid.T, h *mad.Header) { h.ClassSpecific = unsigned[uint16](t, 16) },
			func(t *rapid.T, h *mad.Header) { h.ClassVersion = unsigned[uint8](t, 8) },
			func(t *rapid.T, h *mad.Header) { h.BaseVersion = unsigned[uint8](t, 8) },
			func(t *rapid.T, h *mad.Header) { h.Class = unsigned[mad.Class](t, 8) },
		)
		return h
	})
}

func usualMethods(c mad.Class) []mad.Method {
	switch c {
	case mad.ClassCM:
		return []mad.Method{mad.MethodSend, mad.MethodGet, mad.MethodSet}
	case mad.ClassSA:
		return []mad.Method{mad.MethodGet, mad.MethodGetTable, mad.MethodSet, mad.MethodDelete, mad.MethodGetMulti, mad.MethodGetTraceTable}
	}
	return []mad.Method{mad.MethodGet, mad.MethodSet}
}

// Addrs generates addresses of general services, with and without a GRH. A Valid one has a unicast
// LID and passes [umad.Addr.Validate], but need not exist in any fabric. A NearlyValid one may have a
// reserved LID, an invalid P_Key or a field that is too wide for the wire.
func Addrs(v Validity) *rapid.Generator[umad.Addr] {
	return rapid.Custom(func(t *rapid.T) umad.Addr {
		a := umad.Addr{
			LID: 1 + mad.LID(upTo(t, int(mad.MaxUnicastLID)-1)), QP: unsigned[mad.QPN](t, 24), QKey: unsigned[mad.QKey](t, 32),
			SL: unsigned[mad.SL](t, 4), PathBits: unsigned[uint8](t, 7), PKey: oneOf(t, 0, mad.DefaultPKey, 0x7fff, 0x8001, 0x0001),
		}
		if maybe(t) {
			a.GRH = umad.GRH{
				RemoteGID: mad.NewGID(mad.DefaultSubnetPrefix, unsigned[mad.GUID](t, 64)),
				HopLimit:  unsigned[uint8](t, 8), TrafficClass: unsigned[uint8](t, 8), FlowLabel: unsigned[uint32](t, 20),
			}
		}
		spoil(t, v, &a,
			func(t *rapid.T, a *umad.Addr) { a.LID = oneOf(t, 0, mad.MinMulticastLID, mad.PermissiveLID) },
			func(_ *rapid.T, a *umad.Addr) { a.QP |= 1 << 24 },
			func(_ *rapid.T, a *umad.Addr) { a.SL |= 1 << 4 },
			func(_ *rapid.T, a *umad.Addr) { a.PathBits |= 1 << 7 },
			func(_ *rapid.T, a *umad.Addr) { a.GRH.FlowLabel |= 1 << 20 },
			func(_ *rapid.T, a *umad.Addr) { a.PKey = 0x8000 },
			func(t *rapid.T, a *umad.Addr) { a.GRH.LocalGID = drawGID(t) },
		)
		return a
	})
}
