package rawmad

import "github.com/ibwire/ibwire/mad"

// IsReadOnly reports whether a request changes nothing at its peer, so that
// carrying it out twice does no harm.
func IsReadOnly(request *mad.Header) bool {
	switch request.Method {
	case mad.MethodGetTable, mad.MethodGetTraceTable, mad.MethodGetMulti:
		return request.Class == mad.ClassSA
	}
	return request.Method == mad.MethodGet
}
