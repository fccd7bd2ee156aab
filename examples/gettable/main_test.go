package main

func Example() {
	main()
	// Output:
	// LID 9  0x0002c90200000001 "leaf0"
	// LID 10 0x0002c90200000002 "leaf1"
	// LID 11 0x0002c90200000003 "leaf2"
	// LID 12 0x0002c90200000004 "leaf3"
	// LID 13 0x0002c90200000005 "spine0"
	// LID 14 0x0002c90200000006 "spine1"
}
