module example.com/ownattribute

go 1.26.0

require (
	github.com/ibwire/ibwire v0.0.0
	pgregory.net/rapid v1.3.0
)

require (
	github.com/google/gopacket v1.1.19 // indirect
	golang.org/x/net v0.0.0-20190620200207-3b0461eec859 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/text v0.45.0 // indirect
)

replace github.com/ibwire/ibwire => ../..
