package subnet

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

const maxServices = 1 << 14

// services are not removed when their leases run out, but when they are next looked at. A timer would
// race with a request at the same instant.
type services struct {
	byID  ordered[serviceID, service]
	byGID map[mad.GID]*ordered[serviceID, service]
}

type service struct {
	sa.ServiceRecord
	expires time.Duration // on the fabric's clock
}

// A serviceID is what tells one service from another.
type serviceID struct {
	id   uint64
	gid  mad.GID
	pkey mad.PKey
}

func (s *service) id() serviceID { return serviceID{s.ServiceID, s.ServiceGID, s.ServicePKey} }

func (ss *services) add(s *service) {
	if ss.byGID == nil {
		ss.byGID = map[mad.GID]*ordered[serviceID, service]{}
	}
	if ss.byGID[s.ServiceGID] == nil {
		ss.byGID[s.ServiceGID] = new(ordered[serviceID, service])
	}
	ss.byID.add(s.id(), s)
	ss.byGID[s.ServiceGID].add(s.id(), s)
}

func (ss *services) remove(s *service) {
	ss.byID.remove(s.id())
	ofGID := ss.byGID[s.ServiceGID]
	if ofGID.remove(s.id()); ofGID.len() == 0 {
		delete(ss.byGID, s.ServiceGID)
	}
}

// live yields the services whose leases still run, and removes the rest.
func (m *Manager) live(services iter.Seq[*service]) iter.Seq[*service] {
	return func(yield func(*service) bool) {
		now := m.fabric.Clock.Now()
		for s := range services {
			if s.expires <= now {
				m.services.remove(s)
			} else if !yield(s) {
				return
			}
		}
	}
}

// record has the lease that was registered, not what is left of it, as in OpenSM.
func (s *service) record(trusted bool) sa.ServiceRecord {
	r := s.ServiceRecord
	if !trusted {
		r.ServiceKey = sa.ServiceKey{}
	}
	return r
}

// serviceRecords ignores a ServiceLease in the query, as OpenSM does.
func (m *Manager) serviceRecords(asker *wire.Port, req *sa.Request[sa.ServiceRecord], yield func(*sa.ServiceRecord) bool) error {
	var q sa.ServiceQuery
	q.SetTemplate(req.Query)
	req.Query.Mask &^= sa.ServiceQuery{ServiceKey: q.ServiceKey, ServiceLease: q.ServiceLease}.Template().Mask
	services := &m.services.byID
	if q.ServiceGID != nil {
		if services = m.services.byGID[*q.ServiceGID]; services == nil {
			return nil
		}
	}
	var r sa.ServiceRecord
	for s := range m.live(services.all()) {
		if !asker.InPartition(s.ServicePKey) || !agrees(q.ServiceKey, s.ServiceKey) {
			continue
		}
		if r = s.record(req.Trusted); !yield(&r) {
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
	for s := range m.live(m.services.byID.all()) {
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
	for s := range m.live(m.services.byID.only(serviceID{r.ServiceID, r.ServiceGID, r.ServicePKey})) {
		found = s
	}
	return r, found, nil
}

func (m *Manager) registerService(asker *wire.Port, req *sa.Request[sa.ServiceRecord]) (none sa.ServiceRecord, err error) {
	r, s, err := m.findService(asker, req)
	if err != nil {
		return none, err
	}
	if s == nil {
		if m.services.byID.len() >= maxServices && len(slices.Collect(m.live(m.services.byID.all()))) >= maxServices {
			return none, sa.ErrNoResources
		}
		s = &service{ServiceRecord: r}
		m.services.add(s)
	}
	s.ServiceRecord, s.expires = r, math.MaxInt64
	if r.ServiceLease != sa.LeaseForever {
		s.expires = m.fabric.Clock.Now() + time.Duration(r.ServiceLease)*time.Second
	}
	return s.record(req.Trusted), nil
}

func (m *Manager) unregisterService(asker *wire.Port, req *sa.Request[sa.ServiceRecord]) (none sa.ServiceRecord, err error) {
	_, s, err := m.findService(asker, req)
	if err != nil {
		return none, err
	}
	if s == nil {
		return none, sa.ErrNoRecords
	}
	m.services.remove(s)
	return s.record(req.Trusted), nil
}
