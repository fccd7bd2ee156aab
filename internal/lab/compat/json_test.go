package compat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
)

func TestJSONOfTheLibrary(t *testing.T) {
	current := libraryJSON()
	eachRelease(t, func(t *testing.T, folder string) { requireKept(t, readSections(t, folder, "json.txt"), current) })
}

// libraryJSON describes each attribute type, as both of its encoders write it
// when empty and when full, and the names of the constants.
func libraryJSON() (sections []section) {
	for _, a := range attributes() {
		var objects []byte
		for _, fill := range []byte{0, 0xff} {
			must(0, a.UnmarshalBinary(bytes.Repeat([]byte{fill}, a.Schema().Size)))
			objects = must(mad.AppendJSON(objects, a))
			objects = append(objects, must(json.Marshal(a))...)
			objects = append(objects, must(json.Marshal(reflect.ValueOf(a).Elem().Interface()))...)
		}
		sections = append(sections, section{reflect.TypeOf(a).Elem().String(), must(jsonKeys(objects))})
	}
	constants := section{subject: "constants"}
	for _, name := range slices.Sorted(maps.Keys(namedConstants)) {
		constants.facts = append(constants.facts, name+"="+word(string(must(namedConstants[name].MarshalText()))))
	}
	return append(sections, constants)
}

// word quotes text so that it can be part of a fact.
func word(text string) string { return strings.ReplaceAll(fmt.Sprintf("%+q", text), " ", `\x20`) }

// jsonKeys returns the path and type of every key in a series of objects, as in
// "Ports[].LID:number". Objects that have a Kind or a Fault are described kind by
// kind, as in "Link/A.PortNum:number".
func jsonKeys(objects []byte) (facts []string, _ error) {
	type key struct{ kind, fact string }
	objectsOfKind, objectsWithKey := map[string]int{}, map[key]int{}
	for decoder := json.NewDecoder(bytes.NewReader(objects)); decoder.More(); {
		var object map[string]any
		if err := decoder.Decode(&object); err != nil {
			return nil, err
		}
		var kind string
		if name, ok := cmp.Or(object["Kind"], object["Fault"]).(string); ok {
			kind = name + "/"
		}
		objectsOfKind[kind]++
		found := map[string]bool{}
		for name, value := range object {
			addKeys(found, name, value)
		}
		for fact := range found {
			objectsWithKey[key{kind, fact}]++
		}
	}
	for k, n := range objectsWithKey {
		if n < objectsOfKind[k.kind] {
			k.fact += optional
		}
		facts = append(facts, k.kind+k.fact)
	}
	slices.Sort(facts)
	return facts, nil
}

// hex64 is the promised form of GUIDs and other 64-bit identifiers.
var hex64 = regexp.MustCompile(`^0x[0-9a-f]{16}$`)

func addKeys(found map[string]bool, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			addKeys(found, path+"."+name, member)
		}
	case []any:
		found[path+":array"] = true
		for _, element := range value {
			addKeys(found, path+"[]", element)
		}
	case string:
		if hex64.MatchString(value) {
			found[path+":hex64"] = true
		} else {
			found[path+":string"] = true
		}
	case float64:
		found[path+":number"] = true
	case bool:
		found[path+":bool"] = true
	case nil:
		found[path+":null"] = true
	}
}
