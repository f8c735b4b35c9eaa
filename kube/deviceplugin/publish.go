package deviceplugin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// run brings the files and the resources in line with the offer, whenever that changes.
func (s *Server) run(ctx context.Context) {
	var workers sync.WaitGroup
	defer close(s.done)
	defer workers.Wait()
	workers.Go(func() { s.announce(ctx) })

	files := newInfoFiles(s.opts.Root)
	audit := time.NewTicker(s.opts.auditEvery)
	defer audit.Stop()
	started := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-audit.C:
			// sriov-network-device-plugin deletes files of the same names as it leaves.
			files.forgetMissing()
		}
		s.mu.Lock()
		offer := s.offer
		s.mu.Unlock()
		// A node that offers nothing leaves kubelet's folders alone.
		if !started && len(offer) > 0 {
			started = true
			removeOldSockets(s.dir)
			workers.Go(func() { s.watchKubelet(ctx) })
			workers.Go(func() { s.watchRivals(ctx) })
		}
		// Files first: no pod may get a device that Multus cannot look up.
		s.report(&s.infoProblem, errorText(files.sync(offer)))
		for _, r := range s.publish(offer) {
			workers.Go(func() { r.run(ctx) })
		}
	}
}

// publish gives each resource its list, and returns the resources that are new.
func (s *Server) publish(offer map[ID]Device) (added []*resource) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lists := map[string][]listing{}
	for id, d := range offer {
		l := listing{id: id, healthy: d.Healthy && !s.withdrawn[id], numa: -1}
		if d.NUMA != nil {
			l.numa = *d.NUMA
		}
		lists[d.Resource] = append(lists[d.Resource], l)
	}
	for name, list := range lists {
		r := s.resources[name]
		if r != nil && r.retired {
			continue // it wakes us when it has left kubelet
		}
		if r == nil {
			r = newResource(s, name)
			s.resources[name] = r
			added = append(added, r)
		}
		slices.SortFunc(list, func(a, b listing) int { return cmp.Compare(a.id, b.id) })
		r.setList(list)
	}
	for name, r := range s.resources {
		if lists[name] == nil && !r.retired {
			r.retired = true
			r.setList(nil)
			r.wake.raise()
		}
	}
	return added
}

// report sets a field that holds a complaint, and logs and announces it if it is news.
func (s *Server) report(field *string, text string) {
	s.mu.Lock()
	changed := *field != text
	*field = text
	s.mu.Unlock()
	if !changed {
		return
	}
	if text != "" {
		s.opts.Log.Warn(text)
	}
	s.news.raise()
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// announce calls Changed, with no lock held, on news and when an allocation stops being recent.
func (s *Server) announce(ctx context.Context) {
	var expiry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.news:
		case <-expiry:
			expiry = nil
		}
		s.mu.Lock()
		now := s.opts.Clock.Now()
		maps.DeleteFunc(s.allocated, func(_ ID, at time.Time) bool { return now.Sub(at) >= recentFor })
		if expiry == nil && len(s.allocated) > 0 {
			oldest := slices.MinFunc(slices.Collect(maps.Values(s.allocated)), time.Time.Compare)
			expiry = s.opts.Clock.After(recentFor - now.Sub(oldest))
		}
		s.mu.Unlock()
		s.opts.Changed()
	}
}
