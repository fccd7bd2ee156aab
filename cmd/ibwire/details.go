package main

import (
	"github.com/ibwire/ibwire/congestion"
	"github.com/ibwire/ibwire/mad"
)

// detailsOf decodes the part of an attribute whose layout depends on its other fields. It
// returns nil for most.
func detailsOf(attribute mad.Attribute) mad.Attribute {
	if log, ok := attribute.(*congestion.Log); ok {
		return log.Details()
	}
	return nil
}

func (a *app) printDetails(details mad.Attribute, indent string) {
	if details != nil {
		a.out.linef("%sDetails:", indent)
		a.printAttribute(details, indent+"  ")
	}
}
