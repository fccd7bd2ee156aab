package ibsim

// This file describes ibsim's protocol, which has no specification.
//
// All sockets are abstract Unix datagram sockets, and every name ends in a NUL.
// B is IBSIM_SOCKNAME, K a number that the client picks, and N the slot that
// the server gives it.
//
//	channel  server  client
//	control  B:ctl   B:ctlK
//	data     B:outN  B:inK
//
// A client binds both of its names, sends a connect message, and then connects
// its data socket. ibsim aborts if B:inK is not bound when it reads the message.
//
// A control message has 80 bytes in host order: the magic, the slot, the type
// and a length, 32 bits each, and then 64 bytes of data. The reply is the same
// message with the data filled in, or with type 0 for a refusal.
//
//	connect             K (N in the reply), a QP and whether to receive requests,
//	                    32 bits each; a node name of 32 bytes
//	NodeInfo, PortInfo  as on the wire
//	set IsSM            1 or 0, in 32 bits
//	P_Keys              32 of them, big-endian
//
// A data message has 288 bytes, and its integers are big-endian.
//
//	0, 4   destination and source LID, 16 bits each in a 32-bit slot;
//	       the server fills in a source of 0
//	8, 12  destination and source QP
//	16     status: 0, or 110 on a request that comes back unanswered
//	24     the MAD's length, in 64 bits
//	32     the MAD
//
// ibsim writes the slot into bits 63-48 of a request's TID and routes the
// response by them. Clients keep an agent number in bits 47-32.
//
// Two ends from this package recognise each other by bytes of the connect
// message that ibsim ignores. They then bind each Conn by a control message,
// and spread a long transfer over several datagrams. That extension is private.
