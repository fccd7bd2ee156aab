package main

import (
	"slices"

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

// printWithDetails prints an attribute as text or JSON, with any details as one more field.
func (a *app) printWithDetails(attribute mad.Attribute) {
	switch details := detailsOf(attribute); {
	case !a.flags.json:
		if a.printAttribute(attribute, ""); details != nil {
			a.out.linef("Details:")
			a.printAttribute(details, "  ")
		}
	case details != nil:
		a.out.json(withDetails{attribute, details})
	default:
		a.out.json(attribute)
	}
}

type withDetails struct{ attribute, details mad.Attribute }

func (w withDetails) MarshalJSON() ([]byte, error) {
	object, err := mad.AppendJSON(nil, w.attribute)
	if err != nil {
		return nil, err
	}
	details, err := mad.AppendJSON(nil, w.details)
	return slices.Concat(object[:len(object)-1], []byte(`,"Details":`), details, []byte("}")), err
}
