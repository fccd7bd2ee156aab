package main

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/mad"
)

const modifierHelp = `MODIFIER is a number: the port for PortInfo, and the block for a table. By
default it picks port 0 and the first block. Where it packs several, name them:

  P_KeyTable                port=5,block=0      a switch's port 5
  VLArbitrationTable        port=5,block=1      1 and 2 are low priority, 3 and 4 high
  SLtoVLMappingTable        in=1,out=5          from port 1 to port 5 of a switch
  MulticastForwardingTable  position=1,block=0  ports 16 to 31`

// isModifier tells a MODIFIER from a FIELD=VALUE.
func isModifier(s *mad.Schema, arg string) bool {
	name, _, isNamed := strings.Cut(strings.ToLower(arg), "=")
	return !isNamed || slices.Contains(modifierParts(s), name)
}

func modifierParts(s *mad.Schema) (names []string) {
	for field := range reflect.TypeOf(catalog.Modifier(s)).Elem().Fields() {
		names = append(names, strings.ToLower(field.Name))
	}
	return names
}

// parseModifier reads a number, or named parts such as "port=5,block=1". Its
// arguments are joined, so that spaces may stand for the commas.
func parseModifier(s *mad.Schema, args []string) (uint32, error) {
	if len(args) == 1 && !strings.Contains(args[0], "=") {
		n, err := parseNumber("MODIFIER", args[0], 32)
		return uint32(n), err
	}
	modifier, missing := catalog.Modifier(s), modifierParts(s)
	for _, term := range strings.FieldsFunc(strings.Join(args, ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		name, value, _ := strings.Cut(strings.ToLower(term), "=")
		i := slices.Index(missing, name)
		if i < 0 || name == "" {
			return 0, usagef("unexpected %q; %s", name, modifierForms(s)) // the value may be a key
		}
		part := reflect.ValueOf(modifier).Elem().Field(i)
		n, err := parseNumber(name, value, part.Type().Bits())
		if err != nil {
			return 0, err
		}
		if part.SetUint(n); modifier.Pack() == math.MaxUint32 {
			return 0, usagef("%s has no %s %d", s.Name, name, n)
		}
		missing[i] = ""
	}
	return modifier.Pack(), nil
}

func modifierForms(s *mad.Schema) string {
	if parts := modifierParts(s); parts != nil {
		return fmt.Sprintf("the MODIFIER of %s is %s=N, or those packed into one number", s.Name, strings.Join(parts, "=N,"))
	}
	return fmt.Sprintf("the MODIFIER of %s is one number", s.Name)
}

// explainModifier adds to a refusal how the attribute's modifier is written.
func explainModifier(s *mad.Schema, err error) error {
	switch parts := modifierParts(s); {
	case len(parts) < 2 || !errors.Is(err, mad.StatusError{Status: mad.StatusInvalidValue}):
		return err
	case slices.Contains(parts, "port"):
		return fmt.Errorf("%w\n%s; a switch's port 0 may have no such table", err, modifierForms(s))
	}
	return fmt.Errorf("%w\n%s", err, modifierForms(s))
}
