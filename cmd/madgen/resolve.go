package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"strconv"
)

// madKinds says how the scalars of package mad print.
var madKinds = map[string]kind{
	"GID": kindGID, "Text": kindText, "PortState": kindEnum,
	"GUID": kindHex, "TID": kindHex, "Key": kindHex, "PKey": kindHex, "QKey": kindHex,
	"OUI": kindHex, "AttributeID": kindHex, "Method": kindHex, "Class": kindHex, "Status": kindHex,
}

var builtinBits = map[string]int{"byte": 8, "uint8": 8, "uint16": 16, "uint32": 32, "uint64": 64}

// fields resolves the fields of a struct, with offsets from its start.
func (s scope) fields(list []*ast.Field) ([]*field, error) {
	var fields []*field
	for _, decl := range list {
		if len(decl.Names) != 1 {
			return nil, s.loader.at(decl.Pos(), types.ExprString(decl.Type), errors.New("a field needs a name and a line of its own"))
		}
		name := decl.Names[0]
		f := &field{pos: name.Pos(), goName: name.Name, name: name.Name}
		tag, isTagged := lookUpTag(decl, "mad")
		var err error
		switch {
		case !name.IsExported():
			err = errors.New("must be exported; reserved bits need no field")
		case !isTagged:
			err = errors.New("needs a tag that gives its place, such as `mad:\"4\"`")
		default:
			_, f.hasJSONTag = lookUpTag(decl, "json")
			if err = s.resolveType(f, decl.Type); err == nil {
				err = f.applyTag(tag)
			}
		}
		if err != nil {
			return nil, s.loader.at(f.pos, f.goName, err)
		}
		fields = append(fields, f)
	}
	return fields, s.loader.checkSiblings(fields)
}

// resolveType sets all that f's Go type decides.
func (s scope) resolveType(f *field, expr ast.Expr) (err error) {
	switch t := ast.Unparen(expr).(type) {
	case *ast.ArrayType:
		if t.Len != nil {
			return s.resolveArray(f, t)
		}
	case *ast.StructType:
		f.kind = kindStruct
		if f.fields, err = s.fields(t.Fields.List); err == nil && f.fields == nil {
			err = errors.New("the struct has no fields")
		}
		return err
	case *ast.Ident:
		switch n := builtinBits[t.Name]; {
		case s.declares(t.Name):
		case n != 0:
			f.typeName, f.kind, f.goBits, f.width = t.Name, kindUint, n, n
			return nil
		case t.Name == "bool":
			f.typeName, f.kind, f.width = t.Name, kindBool, 1
			return nil
		}
	}
	decl, err := s.lookUp(expr)
	if err != nil {
		return err
	}
	return decl.resolve(f)
}

// lookUp finds the declaration of a named type.
func (s scope) lookUp(expr ast.Expr) (decl *typeDecl, err error) {
	switch t := ast.Unparen(expr).(type) {
	case *ast.Ident:
		decl = s.typeNamed(t.Name)
	case *ast.SelectorExpr:
		p, err := s.imported(types.ExprString(t.X))
		if err != nil {
			return nil, err
		}
		if decl = p.typeNamed(t.Sel.Name); decl == nil {
			return nil, fmt.Errorf("package %s has no type %s", p.name, t.Sel.Name)
		}
	}
	if decl == nil || decl.spec.TypeParams != nil {
		return nil, fmt.Errorf("unsupported type %s; a field is a uint8 to uint64, a bool, a struct, or an array of these", types.ExprString(expr))
	}
	return decl, nil
}

func (s scope) resolveArray(f *field, t *ast.ArrayType) error {
	length := types.ExprString(t.Len)
	if n, err := strconv.ParseUint(length, 0, 64); err == nil { // Go's notation, not that of a tag
		length = strconv.FormatUint(n, 10)
	}
	n, err := s.number(length, 16)
	switch {
	case err != nil:
		return fmt.Errorf("length of the array: %w", err)
	case n == 0:
		return errors.New("the array is empty")
	case types.ExprString(t.Elt) == "byte":
		f.typeName, f.kind, f.width = fmt.Sprintf("[%d]byte", n), kindBytes, 8*int(n)
		return nil
	}
	if err := s.resolveType(f, t.Elt); err != nil {
		return err
	}
	if f.count != 0 || f.nested {
		return fmt.Errorf("unsupported type %s; put the elements in a struct", types.ExprString(t))
	}
	f.count = int(n)
	return nil
}

// resolve sets all that the named type t decides about f.
func (t *typeDecl) resolve(f *field) error {
	name, verb := t.spec.Name.Name, ""
	if t.directive != nil {
		verb = t.directive.verb
	}
	if t.resolving {
		return fmt.Errorf("type %s contains itself", name)
	}
	t.resolving = true
	defer func() { t.resolving = false }()

	if verb == "attribute" {
		a, err := t.attribute()
		if err == nil {
			f.typePath, f.typeName = t.path, name
			f.kind, f.nested, f.width, f.fields = kindStruct, true, 8*a.size, a.fields
		}
		return err
	}
	if err := t.resolveType(f, t.spec.Type); err != nil || t.spec.Assign.IsValid() {
		return err
	}
	switch {
	case f.count != 0:
		return fmt.Errorf("unsupported type %s; a named array must be of byte", name)
	case f.nested:
		return fmt.Errorf("type %s lacks the methods of %s; make it an alias", name, f.typeName)
	}
	f.typePath, f.typeName = t.path, name
	switch {
	case verb == "enum" || verb == "flags":
		if f.goBits == 0 {
			return t.loader.at(t.directive.pos, name, fmt.Errorf("mad:%s needs an unsigned integer type", verb))
		}
		f.kind = map[string]kind{"enum": kindEnum, "flags": kindFlags}[verb]
	case t.path == madPath && madKinds[name] != "":
		f.kind, f.secret = madKinds[name], name == "Key"
	default:
		return nil
	}
	var err error
	if f.kind == kindEnum || f.kind == kindFlags {
		f.enum, err = t.enumOf(f.goBits, f.kind == kindFlags)
	}
	return err
}
