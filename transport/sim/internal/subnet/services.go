package subnet

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

const maxServices = 1 << 14

type service struct {
	sa.ServiceRecord
	expires time.Duration // on the fabric's clock
}

// liveServices drops the services whose leases have run out, and returns the rest.
func (m *Manager) liveServices() []*service {
	now := m.fabric.Clock.Now()
	m.services = slices.DeleteFunc(m.services, func(s *service) bool { return s.expires <= now })
	return m.services
}

// serviceRecord returns the service with what is left of its lease.
func (m *Manager) serviceRecord(s *service, trusted bool) sa.ServiceRecord {
	r := s.ServiceRecord
	if r.ServiceLease != sa.LeaseForever {
		r.ServiceLease = uint32(max(s.expires-m.fabric.Clock.Now()+time.Second-1, 0) / time.Second)
	}
	if !trusted {
		r.ServiceKey = sa.ServiceKey{}
	}
	return r
}

func (m *Manager) serviceRecords(asker *wire.Port, req *sa.Request[sa.ServiceRecord], yield func(*sa.ServiceRecord) bool) error {
	var q sa.ServiceQuery
	q.SetTemplate(req.Query)
	req.Query.Mask &^= sa.ServiceQuery{ServiceKey: q.ServiceKey}.Template().Mask
	var r sa.ServiceRecord
	for _, s := range m.liveServices() {
		if !asker.InPartition(s.ServicePKey) || !agrees(q.ServiceKey, s.ServiceKey) {
			continue
		}
		if r = m.serviceRecord(s, req.Trusted); !yield(&r) {
			break
		}
	}
	return nil
}

// serviceAssociationRecords tells a trusted asker which names are held by a key.
func (m *Manager) serviceAssociationRecords(_ *wire.Port, req *sa.Request[sa.ServiceAssociationRecord], yield func(*sa.ServiceAssociationRecord) bool) error {
	if !req.Trusted {
		return sa.ErrInvalidRequest
	}
	seen := map[sa.ServiceAssociationRecord]bool{}
	for _, s := range m.liveServices() {
		r := sa.ServiceAssociationRecord{ServiceKey: s.ServiceKey, ServiceName: s.ServiceName}
		if r.ServiceKey != (sa.ServiceKey{}) && !seen[r] && !yield(&r) {
			break
		}
		seen[r] = true
	}
	return nil
}

// findService checks a Set or a Delete. It returns its record with the defaults filled in, and the
// service that this names or nil. Like OpenSM it does not look at the ServiceKey, and checks the asker's
// and the service's ports only if the request names a P_Key.
func (m *Manager) findService(asker *wire.Port, req *sa.Request[sa.ServiceRecord]) (r sa.ServiceRecord, found *service, err error) {
	var q sa.ServiceQuery
	q.SetTemplate(req.Query)
	r = req.Query.Record
	if q.ServiceLease == nil {
		r.ServiceLease = sa.LeaseForever
	}
	switch {
	case req.Method == mad.MethodSet && (q.ServiceID == nil || q.ServiceGID == nil):
		return r, nil, sa.ErrInvalidRequest
	case q.ServicePKey == nil:
		r.ServicePKey = cmp.Or(r.ServicePKey, mad.DefaultPKey)
	case !asker.InPartition(r.ServicePKey):
		return r, nil, sa.ErrInvalidRequest
	case q.ServiceGID != nil && !r.ServiceGID.IsMulticast():
		// OpenSM ignores the GID's prefix here.
		if host := m.byGID(mad.NewGID(m.prefix, r.ServiceGID.GUID())); host == nil || !host.InPartition(r.ServicePKey) {
			return r, nil, sa.ErrInvalidRequest
		}
	}
	for _, s := range m.liveServices() {
		if s.ServiceID == r.ServiceID && s.ServiceGID == r.ServiceGID && s.ServicePKey == r.ServicePKey {
			found = s
		}
	}
	return r, found, nil
}

func (m *Manager) registerService(asker *wire.Port, req *sa.Request[sa.ServiceRecord]) (none sa.ServiceRecord, err error) {
	r, s, err := m.findService(asker, req)
	if err != nil {
		return none, err
	}
	if s == nil {
		if len(m.services) >= maxServices {
			return none, sa.ErrNoResources
		}
		s = new(service)
		m.services = append(m.services, s)
	}
	s.ServiceRecord, s.expires = r, math.MaxInt64
	if r.ServiceLease != sa.LeaseForever {
		s.expires = m.fabric.Clock.Now() + time.Duration(r.ServiceLease)*time.Second
	}
	return m.serviceRecord(s, req.Trusted), nil
}

func (m *Manager) unregisterService(asker *wire.Port, req *sa.Request[sa.ServiceRecord]) (none sa.ServiceRecord, err error) {
	_, s, err := m.findService(asker, req)
	if err != nil {
		return none, err
	}
	if s == nil {
		return none, sa.ErrNoRecords
	}
	m.services = slices.DeleteFunc(m.services, func(other *service) bool { return other == s })
	return m.serviceRecord(s, req.Trusted), nil
}
