package rmpp_test

import (
	"fmt"
	"log"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

func Example() {
	header := mad.Header{BaseVersion: 1, Class: mad.ClassSA, ClassVersion: 2, Method: mad.MethodGetTableResp}
	message, _ := header.AppendBinary(nil)
	message = append(message, make([]byte, mad.ClassSA.DataOffset()-mad.HeaderSize+560)...)

	now := time.Now()
	sender, err := rmpp.NewSender(now, message, nil)
	if err != nil {
		log.Fatal(err)
	}
	receiver := rmpp.NewReceiver(nil, nil)
	for segment, ok := sender.Next(now, nil); ok; segment, ok = sender.Next(now, nil) {
		var h rmpp.Header
		_ = h.UnmarshalBinary(segment[mad.HeaderSize:])
		fmt.Println(h.Type, h.SegmentNumber, "PayloadLength", h.Length)
		receiver.Receive(now, segment)
		if ack, ok := receiver.Next(now, nil); ok {
			sender.Receive(now, ack)
		}
	}
	fmt.Println(len(receiver.Take()), "bytes")
	// Output:
	// DATA 1 PayloadLength 620
	// DATA 2 PayloadLength 0
	// DATA 3 PayloadLength 180
	// 616 bytes
}
