package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

// A modifierPart is one of the numbers that an AttributeModifier packs.
type modifierPart struct {
	name        string
	shift, bits int
	usual       uint32
}

var (
	portModifier  = []modifierPart{{name: "port", bits: 8}}
	blockModifier = []modifierPart{{name: "block", bits: 16}}
)

// modifierParts says how each attribute packs its modifier.
var modifierParts = map[string][]modifierPart{
	"PortInfo": portModifier, "PortInfoExtended": portModifier, "MlnxExtPortInfo": portModifier,
	"GUIDInfo": blockModifier, "LinearForwardingTable": blockModifier, "RandomForwardingTable": blockModifier,
	"P_KeyTable":               {{name: "port", shift: 16, bits: 8}, {name: "block", bits: 16}},
	"VLArbitrationTable":       {{name: "port", bits: 8}, {name: "block", shift: 16, bits: 16, usual: 1}},
	"SLtoVLMappingTable":       {{name: "in", shift: 8, bits: 8}, {name: "out", bits: 8}},
	"MulticastForwardingTable": {{name: "position", shift: 28, bits: 4}, {name: "block", bits: 9}},

	"CongestionControlTable": blockModifier, "SwitchPortCongestionSetting": blockModifier,
	"IOControllerProfile": {{name: "slot", bits: 8, usual: 1}},
	"ServiceEntries":      {{name: "slot", shift: 16, bits: 8, usual: 1}, {name: "first", bits: 8}, {name: "last", shift: 8, bits: 8}},
}

const modifierHelp = `MODIFIER is a number: the port for PortInfo, and the block for a table. By
default it picks port 0 and the first block. Where it packs several, name them:

  P_KeyTable                port=5,block=0      a switch's port 5
  VLArbitrationTable        port=5,block=1      1 and 2 are low priority, 3 and 4 high
  SLtoVLMappingTable        in=1,out=5          from port 1 to port 5 of a switch
  MulticastForwardingTable  position=1,block=0  ports 16 to 31`

// isModifier tells a MODIFIER from a FIELD=VALUE.
func isModifier(s *mad.Schema, arg string) bool {
	name, _, isNamed := strings.Cut(arg, "=")
	return !isNamed || partNamed(s, name) >= 0
}

func partNamed(s *mad.Schema, name string) int {
	return slices.IndexFunc(modifierParts[s.Name], func(p modifierPart) bool { return strings.EqualFold(p.name, name) })
}

// parseModifier reads a number, or named parts such as "port=5,block=1". Its
// arguments are joined, so that spaces may stand for the commas.
func parseModifier(s *mad.Schema, args []string) (modifier uint32, err error) {
	if len(args) == 1 && !strings.Contains(args[0], "=") {
		n, err := parseNumber("MODIFIER", args[0], 32)
		return uint32(n), err
	}
	parts := modifierParts[s.Name]
	given := make([]bool, len(parts))
	for _, term := range strings.FieldsFunc(strings.Join(args, ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		name, value, _ := strings.Cut(term, "=")
		i := partNamed(s, name)
		if i < 0 || given[i] {
			return 0, usagef("unexpected %q; the MODIFIER of %s is %s", term, s.Name, modifierForms(s))
		}
		n, err := parseNumber(parts[i].name, value, parts[i].bits)
		if err != nil {
			return 0, err
		}
		modifier, given[i] = modifier|uint32(n)<<parts[i].shift, true
	}
	for i, part := range parts {
		if !given[i] {
			modifier |= part.usual << part.shift
		}
	}
	return modifier, nil
}

func modifierForms(s *mad.Schema) string {
	var terms []string
	for _, part := range modifierParts[s.Name] {
		terms = append(terms, part.name+"=N")
	}
	if terms == nil {
		return "one number"
	}
	return strings.Join(terms, ",") + ", or those packed into one number"
}

// explainModifier adds to a refusal how the attribute's modifier is written.
func explainModifier(s *mad.Schema, err error) error {
	if len(modifierParts[s.Name]) < 2 || !errors.Is(err, mad.StatusError{Status: mad.StatusInvalidValue}) {
		return err
	}
	hint := modifierForms(s)
	if partNamed(s, "port") >= 0 {
		hint += "; a switch's port 0 may have no such table"
	}
	return fmt.Errorf("%w\nthe MODIFIER of %s is %s", err, s.Name, hint)
}
