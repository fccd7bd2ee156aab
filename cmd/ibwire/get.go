package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/internal/roundtrip"
	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/umad"
)

// A getRequest is a command line that has been understood.
type getRequest struct {
	binding   umad.Binding
	modifier  uint32
	mask      sa.Mask
	key       mad.Key       // for a port that --m-keys has none for
	attribute mad.Attribute // which the answer overwrites
}

func (a *app) get(c *command) action {
	c.Long = `Get one attribute of any class, each by name or number. One that ibwire has no
layout for is printed as Data, in hex.

CLASS is a number or one of: ` + strings.Join(classWords(), ", ") + `.
A wrong ATTRIBUTE lists those of the class. FIELD=VALUE fills in the request, and
Data=HEX does for an attribute with no layout. A class's key, such as a CC_Key or
vendor key, is read from --m-keys or IBWIRE_CLASS_KEY.

` + targetHelp + `
` + modifierHelp
	c.Example = `  ibwire --sim fattree:8 get perf PortFlowCtlCounters leaf1 PortSelect=3
  ibwire --sim fattree:8 get perf 0x01 host3 --json
  ibwire --sim fattree:8 get sm PortInfo leaf0 5`
	c.ValidArgsFunction = offer(getWords)
	oui := c.Flags().String("oui", "", "the vendor's `OUI`, for the classes 0x30 to 0x4f")
	version := c.Flags().String("class-version", "", "send `VERSION` in place of the class's usual one")
	return func(ctx context.Context, args []string) (err error) {
		var r getRequest
		if r.binding, err = parseBinding(args[0], *oui, *version); err != nil {
			return err
		}
		if r.attribute, err = a.findAttribute(r.binding, args[1]); err != nil {
			return err
		}
		if err := cmp.Or(usage(r.fill(args[3:])), a.readKey("IBWIRE_CLASS_KEY", &r.key)); err != nil {
			return err
		}
		return a.ask(ctx, &r)
	}
}

// getWords gives the classes, and then a class's attributes.
func getWords(args []string, _ string) []string {
	if len(args) == 0 {
		return classWords()
	}
	if b, err := parseBinding(args[0], "", ""); err == nil && len(args) == 1 {
		return schemaNames(catalog.Of(b.Class, b.OUI))
	}
	return nil
}

type classWord struct {
	word  string
	class mad.Class
}

// shortClassNames come before the names that mad.Class prints, which work too.
var shortClassNames = []classWord{
	{"sm", mad.ClassSM}, {"sa", mad.ClassSA}, {"perf", mad.ClassPerf}, {"bm", mad.ClassBaseboard}, {"devmgt", mad.ClassDevMgt},
	{"cm", mad.ClassCM}, {"cc", mad.ClassCongestion}, {"congestion", mad.ClassCongestion}, {"mlnx", 0x0a},
}

func classWords() (words []string) {
	for _, c := range shortClassNames {
		words = append(words, c.word)
	}
	return words
}

func parseClass(text string) (mad.Class, error) {
	if i := slices.IndexFunc(shortClassNames, func(c classWord) bool { return strings.EqualFold(c.word, text) }); i >= 0 {
		return shortClassNames[i].class, nil
	}
	for n := 1; n <= math.MaxUint8; n++ {
		if strings.EqualFold(mad.Class(n).String(), text) {
			return mad.Class(n), nil
		}
	}
	if n, err := wire.ParseUint(text, 8); err == nil && n != 0 {
		return mad.Class(n), nil
	}
	return 0, usagef("no class %q; want a number from 1 to 255, or one of %s", text, strings.Join(classWords(), ", "))
}

// parseBinding completes a class with its vendor and version.
func parseBinding(class, oui, version string) (b umad.Binding, err error) {
	if b.Class, err = parseClass(class); err != nil {
		return b, err
	}
	if version != "" {
		n, err := parseNumber("--class-version", version, 8)
		if b.Version = uint8(n); err != nil || n == 0 || b.Class.IsSM() {
			return b, cmp.Or(err, usagef("--class-version cannot be 0, nor given for subnet management"))
		}
	}
	switch {
	case oui != "" && !b.Class.HasOUI():
		return b, usagef("class %v has no OUI; only 0x30 to 0x4f have", b.Class)
	case oui != "":
		n, err := parseNumber("--oui", oui, 24)
		b.OUI = mad.OUI(n)
		return b, err
	case b.Class.HasOUI(): // the vendor is the one whose attributes ibwire has
		known := catalog.Builtin().Schemas()
		i := slices.IndexFunc(known, func(s *mad.Schema) bool { return s.Class == b.Class })
		if i < 0 {
			return b, usagef("class %v needs --oui, since each vendor has its own", b.Class)
		}
		b.OUI = known[i].OUI
	}
	return b, nil
}

func indexByName(schemas []*mad.Schema, name string) int {
	return slices.IndexFunc(schemas, func(s *mad.Schema) bool { return wire.FoldName(s.Name) == wire.FoldName(name) })
}

// findAttribute returns a zero attribute of the class, by its name or ID.
func (a *app) findAttribute(b umad.Binding, text string) (mad.Attribute, error) {
	known := catalog.Of(b.Class, b.OUI)
	if i := indexByName(known, text); i >= 0 {
		return known[i].New(), nil
	}
	n, err := wire.ParseUint(text, 16)
	if err != nil || n == 0 && !b.Class.HasOUI() {
		return nil, usagef("class %v has no attribute %q; want an ID from 1 to 0xffff, or one of %s", b.Class, text, strings.Join(schemaNames(known), ", "))
	}
	id := mad.AttributeID(n)
	layouts := catalog.Builtin().Find(b.Class, b.OUI, id)
	switch {
	case b.Version != 0 && b.Version != rawmad.Version(b.Class): // another version may lay its attributes out differently
	case len(layouts) == 1:
		return layouts[0].New(), nil
	case len(layouts) > 1:
		a.diag.printf("attribute %v has several layouts; for its fields, ask for one of %s", id, strings.Join(schemaNames(layouts), ", "))
	}
	return catalog.NewOpaque(b.Class, b.OUI, id), nil
}

// fill takes any MODIFIER, and then the terms FIELD=VALUE.
func (r *getRequest) fill(args []string) (err error) {
	s, isSA, n := r.attribute.Schema(), r.binding.Class == mad.ClassSA, 0
	for n < len(args) && isModifier(s, args[n]) && (!isSA || !strings.ContainsAny(args[n], "<>")) {
		n++
	}
	if r.modifier, err = parseModifier(s, args[:n]); err != nil {
		return err
	}
	var q sa.Masked[[]byte]
	opaque, isOpaque := r.attribute.(*catalog.Opaque)
	if isSA && s.Class == mad.ClassSA && !isOpaque {
		q, err = sa.ParseQuery(s, args[n:]...)
	} else {
		q.Record, err = parseFields(s, args[n:])
	}
	switch r.mask, r.modifier = q.Mask, r.modifier|q.Modifier; {
	case err != nil:
		return err
	case isSA && mayCrashOpenSM(s.ID, q.Mask):
		return errors.New("sent as it is, this query can crash OpenSM; ibwire sa asks for it safely")
	case isOpaque:
		opaque.SetData(q.Record)
		return nil
	}
	return r.attribute.UnmarshalBinary(q.Record)
}

// mayCrashOpenSM names the queries that package sa never sends as they are.
func mayCrashOpenSM(id mad.AttributeID, mask sa.Mask) bool {
	ports := sa.SLtoVLMappingTableQuery{InputPortNum: new(mad.PortNum), OutputPortNum: new(mad.PortNum)}.Template()
	return id == ports.Record.Schema().ID && mask&ports.Mask != 0 || id == new(sa.LinearForwardingTableRecord).Schema().ID
}

func parseFields(s *mad.Schema, terms []string) ([]byte, error) {
	encoded, seen := make([]byte, s.Size), map[string]bool{}
	for _, term := range terms {
		name, value, ok := strings.Cut(term, "=")
		if !ok {
			return nil, errors.New("an argument after the first FIELD=VALUE has no \"=\"; MODIFIER comes before them") // it may be a key
		}
		f, err := s.Field(name)
		if err == nil && seen[f.Name] {
			err = fmt.Errorf("%s is given twice", f.Name)
		}
		if err == nil {
			err = f.Parse(encoded, value)
		}
		if err != nil {
			return nil, err
		}
		seen[f.Name] = true
	}
	return encoded, nil
}

// ask sends a request to the target, and prints the answer, with any details as one more field.
func (a *app) ask(ctx context.Context, r *getRequest) error {
	finder, err := a.connectFabric(ctx)
	if err != nil {
		return err
	}
	if r.binding.Class.IsSM() {
		err = finder.Get(ctx, a.targets[0], r.modifier, r.attribute)
	} else {
		err = a.askOnQP1(ctx, finder, r)
	}
	if err != nil {
		return explainModifier(r.attribute.Schema(), err)
	}
	switch details := detailsOf(r.attribute); {
	case !a.flags.json:
		a.printAttribute(r.attribute, "")
		a.printDetails(details, "")
	case details != nil:
		a.out.json(joined{r.attribute, struct{ Details mad.Attribute }{details}})
	default:
		a.out.json(r.attribute)
	}
	return nil
}

func (a *app) askOnQP1(ctx context.Context, finder *fabric.Client, r *getRequest) (err error) {
	var peer roundtrip.Peer
	if peer.Addr, err = finder.ResolveAddr(ctx, a.targets[0]); err != nil {
		return err
	}
	if class := r.binding.Class; class == mad.ClassSA {
		peer.Header = &mad.SAHeader{SMKey: a.smKey, ComponentMask: uint64(r.mask)}
	} else if rawmad.KeyOffset(class) != 0 {
		peer.Key = a.classKey(class, peer.Addr, r.key)
	}
	client, err := roundtrip.NewGeneral(ctx, a.port, r.binding, new(a.briefAgent()), a.pkey)
	if err != nil {
		return fmt.Errorf("registering for class %v: %w", r.binding.Class, err)
	}
	a.onClose(client.Close)
	return client.Do(ctx, mad.MethodGet, peer, r.modifier, r.attribute)
}
