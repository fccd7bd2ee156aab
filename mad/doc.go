// Package mad has the parts of InfiniBand management datagrams that all classes
// share: identifiers such as [LID] and [GID], link values such as [Rate], the
// common [Header] and its [Status], the class headers, and the attributes
// [ClassPortInfo], [Notice] and [InformInfo]. It does no I/O.
//
// An [Attribute] is a plain struct that encodes and decodes itself, and keeps the
// bits it does not know in an [Unknown]. Structs gain fields as InfiniBand does,
// so key their literals. Its [Schema] lets one piece of code print, parse, match
// or fuzz any attribute; [AppendText] and [AppendJSON] are built on it.
//
// The command madgen makes an Attribute of any tagged struct, and a [Catalog]
// shows such attributes to package capture.
//
// An attribute's JSON reads back, but it leaves out keys and unknown bits: see
// [ParseJSON]. To store all of one, use its AppendBinary.
//
// Nothing here prints a [Key].
package mad
