// Package sa is the client and the server of InfiniBand subnet administration.
//
// A [Client] finds the subnet administrator (SA) from the local port and follows
// it when the subnet manager moves. [GetTable] returns every record that matches
// a query, or an error, and never part of a table:
//
//	c, err := sa.NewClient(ctx, transport, nil)
//	switches, err := sa.GetTable(ctx, c, sa.NodeQuery{NodeType: new(smp.Switch)})
//
// Each record has a query struct of pointers. A nil field matches anything and
// a set one counts even if it is zero, so the component mask is never written by
// hand. [Masked] is the form that travels.
//
// [Records] iterates over a table, and [Get], [Set] and [Delete] handle one
// record. The common jobs are methods: [Client.ResolvePath], [Client.JoinGroup],
// [Client.RegisterService] and [Client.Subscribe]. Tools that learn the record
// type at run time use [ParseRecordType], [ParseQuery] and [Client.GetAttributes].
//
// A [Server] answers from the caller's records. It does the matching, the status
// codes and RMPP; a [Source] only lists what there is.
//
// A failed request is a [*umad.OpError]. Its cause is one of that type's, an SA
// status such as [ErrNoRecords], or [ErrNoSM].
package sa
