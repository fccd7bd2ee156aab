// Package oracle has only tests. They check every layout against implementations that
// share no code with ibwire: recorded traffic always, and libibmad, OpenSM's ib_types.h
// and tshark under the peers tag.
//
// Each package of attributes has a file in testdata/layouts, which says how an oracle
// reads each field. A heading such as "[PortInfo ib_port_info_t]" gives our Schema's name
// and, if the rows need it, the C type that p points to. "HEADER(n)" after it means that
// our bytes are at offset n of that type. A row gives a field and one reading:
//
//	F(NAME)        libibmad's field IB_NAME_F
//	FI(NAME)       the i-th libibmad field from that one on
//	M(member)      the bytes of a member of *p
//	U(expression)  a C expression
//	IN(Name, m)    the layout Name, at member m of *p
//	T(name)        tshark's field infiniband.name
//	BY(TestName)   that test, in any package, compares the field with a peer
//	NONE(reason)   no oracle reads the field
//
// A field may have several rows. In its name, "[i]" stands for every index. "@ID" is the
// attribute's ID, and "*" is whatever has no row of its own. The "#include" lines of a
// file go into its C program, after testdata/prelude.c.
//
// A layout that the catalogue lacks, such as a header, joins the tests through addParts.
package oracle
