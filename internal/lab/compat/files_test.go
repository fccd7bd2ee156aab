package compat

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
)

func TestStoredFilesOpenWhole(t *testing.T) {
	eachRelease(t, func(t *testing.T, folder string) {
		requireKept(t, readSections(t, folder, "files.txt"), openFiles(t, filepath.Join(folder, "files")))
	})
}

// openFiles describes all that the library reads from the files in a folder.
func openFiles(t *testing.T, folder string) (sections []section) {
	for _, file := range must(os.ReadDir(folder)) {
		open := openTopology
		switch filepath.Ext(file.Name()) {
		case ".pcap":
			open = openCapture
		case ".snapshot":
			open = openSnapshot
		case ".map":
			continue // an input of the commands, which no release writes
		}
		parts, err := open(file.Name(), bytes.NewReader(must(os.ReadFile(filepath.Join(folder, file.Name())))))
		if err != nil {
			t.Errorf("%s: %v", file.Name(), err)
		}
		sections = append(sections, parts...)
	}
	return sections
}

func openTopology(name string, r io.Reader) ([]section, error) {
	t, err := fabric.Read(r)
	if err != nil && !errors.Is(err, fabric.ErrPartial) {
		return nil, err
	}
	sections := []section{{name, []string{
		fmt.Sprint("partial=", err != nil), fmt.Sprint("nodes=", len(t.Nodes)), fmt.Sprint("failures=", len(t.Failures)),
	}}}
	for i, node := range t.Nodes {
		sections = append(sections, section{fmt.Sprint(name, " node ", i), fields("", reflect.ValueOf(node))})
	}
	for i, failure := range t.Failures {
		sections = append(sections, section{fmt.Sprint(name, " failure ", i), fields("", reflect.ValueOf(failure))})
	}
	return sections, nil
}

func openSnapshot(name string, r io.Reader) ([]section, error) {
	s, err := fabric.ReadSnapshot(r)
	if err != nil && !errors.Is(err, fabric.ErrPartial) {
		return nil, err
	}
	return []section{{name, append(fields("", reflect.ValueOf(s)), fmt.Sprint("partial=", err != nil))}}, nil
}

// fields lists the values in v that are not zero. It reflects, so that it
// takes in the fields that a later release adds.
func fields(path string, v reflect.Value) (facts []string) {
	if v.IsZero() {
		return nil
	}
	if t, ok := v.Interface().(time.Time); ok {
		return []string{path + "=" + t.UTC().Format(time.RFC3339Nano)}
	}
	switch v.Kind() {
	case reflect.Slice:
		facts = []string{fmt.Sprintf("len(%s)=%d", path, v.Len())}
		for i := range v.Len() {
			facts = append(facts, fields(fmt.Sprintf("%s[%d]", path, i), v.Index(i))...)
		}
		return facts
	case reflect.Pointer:
		return fields(path, v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && path == "" {
				facts = append(facts, fields(field.Name, value)...)
			} else if field.IsExported() {
				facts = append(facts, fields(path+"."+field.Name, value)...)
			}
		}
		if facts != nil {
			return facts
		}
	}
	if v.CanUint() || v.CanInt() {
		return []string{fmt.Sprintf("%s=%d", path, v.Interface())}
	}
	return []string{path + "=" + word(fmt.Sprint(v.Interface()))}
}

func openCapture(name string, r io.Reader) (sections []section, _ error) {
	reader := capture.NewReader(r, &capture.ReaderConfig{KeepKeys: true})
	for {
		m, err := reader.Next()
		if errors.Is(err, io.EOF) {
			total := section{name, []string{fmt.Sprint("messages=", len(sections)), fmt.Sprint("skipped=", reader.Skipped())}}
			return append([]section{total}, sections...), nil
		} else if err != nil {
			return sections, err
		}
		sections = append(sections, section{fmt.Sprint(name, " message ", len(sections)+1), describeMessage(m)})
	}
}

func describeMessage(m *capture.Message) []string {
	facts := []string{
		fmt.Sprint("frame=", m.Frame), "time=" + m.Time.UTC().Format(time.RFC3339Nano),
		fmt.Sprintf("from=%d,%v,%d", m.Source.LID, m.Source.GID, m.Source.QP),
		fmt.Sprintf("to=%d,%v,%d", m.Destination.LID, m.Destination.GID, m.Destination.QP),
		fmt.Sprint("segments=", m.Segments), fmt.Sprint("whole=", m.Err == nil),
		// One digest leaves open where the class header ends, which a later release may know better.
		"bytes=" + digest(append(append(must(m.Header.AppendBinary(nil)), m.ClassHeader...), m.Data...)),
	}
	if m.Attribute != nil {
		facts = append(facts, "attribute="+describeAttributes(m.Attribute))
	}
	if len(m.Records) > 0 {
		facts = append(facts, fmt.Sprintf("records=%d*%s", len(m.Records), describeAttributes(m.Records...)))
	}
	return facts
}

func describeAttributes(list ...mad.Attribute) string {
	var encoded []byte
	for _, a := range list {
		// A later release may know a longer form of the attribute.
		encoded = bytes.TrimRight(must(a.AppendBinary(encoded)), "\x00")
	}
	return fmt.Sprintf("%v,%s", reflect.TypeOf(list[0]).Elem(), digest(encoded))
}

func digest(b []byte) string { return fmt.Sprintf("%d:%08x", len(b), crc32.ChecksumIEEE(b)) }
