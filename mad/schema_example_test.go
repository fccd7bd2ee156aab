package mad_test

import (
	"fmt"
	"log"

	"github.com/ibwire/ibwire/mad"
)

func ExampleAppendText() {
	text, err := mad.AppendText(nil, &mad.SAHeader{SMKey: 1, AttributeOffset: 14, ComponentMask: 0x10})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", text)
	// Output:
	// SM_Key:          redacted
	// AttributeOffset: 14
	// ComponentMask:   0x0000000000000010
}

// A Schema sets a field that is named at run time.
func ExampleSchema_Field() {
	var info mad.InformInfo
	schema := info.Schema()
	field, err := schema.Field("producertype")
	if err != nil {
		log.Fatal(err)
	}
	encoded := make([]byte, schema.Size)
	if err := field.Parse(encoded, "switch"); err != nil {
		log.Fatal(err)
	}
	if err := info.UnmarshalBinary(encoded); err != nil {
		log.Fatal(err)
	}
	fmt.Println(info.ProducerType)
	fmt.Println(field.Parse(encoded, "hub"))
	// Output:
	// Switch
	// ProducerType: "hub" is not one of CA, Switch, Router, ClassManager, Any, or a code up to 0xffffff
}

func ExampleLinkRate() {
	fmt.Println(mad.LinkRate(mad.Width4x, mad.SpeedNDR))
	// Output: 400Gb/s
}
