package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

func (a *app) smp(c *command) action {
	c.Long = `Get one subnet management attribute from a node.

` + targetHelp + `
` + modifierHelp + `

Attributes:
` + listNames(smpSchemas()) + `
Names ignore case. smpquery's short names, such as NI, ND and PI, work too.`
	c.Example = `  ibwire --sim fattree:8 smp NodeInfo host3
  ibwire --sim fattree:8 smp PortInfo 0,1 5
  ibwire --sim fattree:8 smp VLArb leaf0 port=5,block=1
  ibwire --sim fattree:8 smp ND dr:0 --json`
	c.ValidArgsFunction = offerAt(0, schemaNames(smpSchemas())...)
	return func(ctx context.Context, args []string) error {
		schemas := smpSchemas()
		i := indexByName(schemas, cmp.Or(smpqueryNames()[wire.FoldName(args[0])], args[0]))
		if i < 0 {
			return usagef("no attribute %q; there are %s", args[0], strings.Join(schemaNames(schemas), ", "))
		}
		modifier, err := parseModifier(schemas[i], args[2:])
		if err != nil {
			return err
		}
		return a.ask(ctx, &getRequest{binding: umad.Binding{Class: mad.ClassSM}, modifier: modifier, attribute: schemas[i].New()})
	}
}

// smpSchemas leaves out the layouts that are only part of a MAD.
func smpSchemas() []*mad.Schema {
	return slices.DeleteFunc(smp.Schemas(), func(s *mad.Schema) bool { return s.ID == 0 })
}

// smpqueryNames are the names that smpquery has for attributes, and others like them.
func smpqueryNames() map[string]string {
	return map[string]string{
		"ni": "NodeInfo", "nd": "NodeDescription", "nodedesc": "NodeDescription", "pi": "PortInfo", "pie": "PortInfoExtended",
		"si": "SwitchInfo", "pkeys": "P_KeyTable", "sl2vl": "SLtoVLMappingTable", "sl2vltable": "SLtoVLMappingTable",
		"vlarb": "VLArbitrationTable", "vlarbitration": "VLArbitrationTable", "gi": "GUIDInfo", "mepi": "MlnxExtPortInfo",
		"lft": "LinearForwardingTable", "mft": "MulticastForwardingTable",
	}
}
