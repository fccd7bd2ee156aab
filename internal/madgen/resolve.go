package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"math/bits"
	"reflect"
	"strconv"
	"strings"
)

// madKinds says how the scalars of package mad print.
var madKinds = map[string]kind{
	"GID": kindGID, "Text": kindText, "PortState": kindEnum,
	"GUID": kindHex, "TID": kindHex, "Key": kindHex, "PKey": kindHex, "QKey": kindHex,
	"OUI": kindHex, "AttributeID": kindHex, "Method": kindHex,
}

var builtinBits = map[string]int{"byte": 8, "uint8": 8, "uint16": 16, "uint32": 32, "uint64": 64}

// attribute resolves the struct that has a mad:attribute directive. Each call
// returns fresh fields, which a parent may move.
func (p *pkg) attribute(name string) (*attribute, error) {
	decl := p.types[name]
	a := &attribute{goName: name, name: name}
	for _, arg := range decl.args {
		var err error
		switch key, value, _ := strings.Cut(arg, "="); key {
		case "class":
			a.class = value
		case "id":
			a.id = value
		case "name":
			a.name = value
		case "size":
			a.size, err = strconv.Atoi(value)
		case "min":
			a.minSize, err = strconv.Atoi(value)
		default:
			err = errors.New("unknown argument")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", arg, err)
		}
	}
	if a.minSize == 0 {
		a.minSize = a.size
	}
	if a.minSize <= 0 || a.minSize > a.size {
		return nil, errors.New("needs a size, no smaller than min")
	}
	st, ok := decl.spec.Type.(*ast.StructType)
	if !ok || len(st.Fields.List) == 0 {
		return nil, errors.New("not a struct with fields")
	}
	list := st.Fields.List
	if last := list[len(list)-1]; len(last.Names) != 1 || last.Names[0].Name != "Unknown" {
		return nil, errors.New("the last field must be Unknown")
	}
	var err error
	if a.fields, err = p.fields(list[:len(list)-1]); err != nil {
		return nil, err
	}
	if _, err := a.claimed(); err != nil {
		return nil, err
	}
	return a, checkMasks(a.fields)
}

func (p *pkg) fields(list []*ast.Field) ([]*field, error) {
	var fields []*field
	for _, decl := range list {
		if len(decl.Names) != 1 || decl.Tag == nil {
			return nil, fmt.Errorf("field %v of type %s needs one name and a tag", decl.Names, types.ExprString(decl.Type))
		}
		name := decl.Names[0].Name
		f := &field{goName: name, name: name, doc: strings.TrimSpace(decl.Doc.Text() + decl.Comment.Text())}
		err := p.resolveType(f, decl.Type)
		if err == nil {
			err = f.applyTag(reflect.StructTag(strings.Trim(decl.Tag.Value, "`")).Get("mad"))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

func (p *pkg) resolveType(f *field, expr ast.Expr) (err error) {
	switch t := expr.(type) {
	case *ast.Ident:
		if n := builtinBits[t.Name]; n != 0 {
			f.typeName, f.kind, f.goBits, f.width = t.Name, kindUint, n, n
			return nil
		}
		if t.Name == "bool" {
			f.typeName, f.kind, f.width = t.Name, kindBool, 1
			return nil
		}
		return p.resolveNamed(f, t.Name)
	case *ast.SelectorExpr:
		q, err := p.imported(types.ExprString(t.X))
		if err != nil {
			return err
		}
		return q.resolveNamed(f, t.Sel.Name)
	case *ast.ArrayType:
		length, ok := t.Len.(*ast.BasicLit)
		if !ok || f.count != 0 {
			break
		}
		n, _ := strconv.Atoi(length.Value)
		if types.ExprString(t.Elt) == "byte" {
			f.typeName, f.kind, f.width = types.ExprString(t), kindBytes, 8*n
			return nil
		}
		err = p.resolveType(f, t.Elt)
		if err == nil && (f.count != 0 || f.nested) {
			break
		}
		f.count = n
		return err
	case *ast.StructType:
		f.kind = kindStruct
		f.fields, err = p.fields(t.Fields.List)
		return err
	}
	return fmt.Errorf("unsupported type %s", types.ExprString(expr))
}

func (p *pkg) resolveNamed(f *field, name string) error {
	decl := p.types[name]
	if decl == nil {
		return fmt.Errorf("unsupported type %s", name)
	}
	if decl.directive == "attribute" {
		a, err := p.attribute(name)
		if err != nil {
			return err
		}
		f.kind, f.nested, f.width, f.fields = kindStruct, true, 8*a.size, a.fields
	} else if err := p.resolveType(f, decl.spec.Type); err != nil {
		return err
	} else if f.count != 0 {
		return fmt.Errorf("named array type %s must be of byte", name)
	}
	f.typePkg, f.typeName = p.name, name
	switch {
	case decl.directive == "enum" && f.goBits != 0:
		f.kind = kindEnum
	case decl.directive == "flags" && f.goBits != 0:
		f.kind = kindFlags
	case p.name == "mad" && madKinds[name] != "":
		f.kind, f.secret = madKinds[name], name == "Key"
	}
	if f.kind == kindEnum || f.kind == kindFlags {
		f.enum = &enum{pkg: p.name, name: name, bits: f.goBits, flags: f.kind == kindFlags, constants: p.constants[name]}
	}
	return nil
}

func (f *field) applyTag(tag string) error {
	items := strings.Split(tag, ",")
	byteText, bitText, hasBit := strings.Cut(items[0], ".")
	offset, err := strconv.ParseUint(byteText, 10, 16)
	bit, bitErr := strconv.ParseUint(bitText, 10, 3)
	if err != nil || hasBit && bitErr != nil {
		return fmt.Errorf("bad offset %q", items[0])
	}
	f.offset = int(8*offset + bit)
	for _, item := range items[1:] {
		switch key, value, _ := strings.Cut(item, "="); key {
		case "name":
			f.name = value
		case "hex":
			f.kind = kindHex
		case "secret":
			f.secret = true
		case "each":
			f.each = true
		case "mask":
			for text := range strings.SplitSeq(value, "+") {
				n, err := strconv.ParseUint(text, 10, 6)
				if err != nil {
					return fmt.Errorf("bad mask bit %q", text)
				}
				f.mask |= 1 << n
			}
		default:
			width, err := strconv.Atoi(item)
			if err != nil {
				return fmt.Errorf("unknown option %q", item)
			}
			if f.width != 0 && width != f.width && width > f.goBits {
				return fmt.Errorf("type %s cannot hold %d bits", f.typeName, width)
			}
			f.width = width
		}
	}
	switch {
	case f.width <= 0:
		return errors.New("needs a width")
	case f.kind == kindHex && f.goBits == 0:
		return errors.New("hex needs an integer")
	case (f.isBytes() || f.nested) && f.offset%8 != 0:
		return errors.New("must start on a byte")
	case f.goBits != 0 && f.offset%8+f.width > 64:
		return errors.New("spans more than 8 bytes")
	}
	if f.each {
		f.mask *= 1<<f.count - 1
	}
	// A struct whose fields have no bits of their own is matched as a whole.
	if sub := relocate(f.fields, f.offset, bits.TrailingZeros64(f.mask)); sub != 0 {
		f.mask = sub
	}
	return nil
}

// relocate moves fields into their parent and returns all their mask bits.
func relocate(fields []*field, offset, maskBase int) (mask uint64) {
	for _, f := range fields {
		f.offset += offset
		f.mask <<= maskBase
		mask |= f.mask
		relocate(f.fields, offset, maskBase)
	}
	return mask
}
