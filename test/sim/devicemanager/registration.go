package devicemanager

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

type plugin struct {
	api.DevicePluginClient
	conn *grpc.ClientConn
}

type registrar struct {
	api.UnimplementedRegistrationServer
	manager *Manager
	run     *run
}

// Register calls the plugin back before it answers. An earlier plugin for the resource is not told.
func (r *registrar) Register(ctx context.Context, request *api.RegisterRequest) (*api.Empty, error) {
	m, resource := r.manager, request.GetResourceName()
	if request.GetVersion() != api.Version {
		return nil, fmt.Errorf("API version %q is not supported", request.GetVersion())
	}
	if strings.Count(resource, "/") != 1 || strings.Contains(resource, "kubernetes.io/") {
		return nil, fmt.Errorf("%q is not an extended resource name", resource)
	}
	if path := api.DevicePluginPath + request.GetEndpoint(); len(path) > 107 {
		return nil, fmt.Errorf("%s is too long for a socket address", path)
	}
	conn, err := dial(filepath.Join(m.dir, request.GetEndpoint()))
	if err != nil {
		return nil, err
	}
	p := &plugin{DevicePluginClient: api.NewDevicePluginClient(conn), conn: conn}
	if _, err := p.GetDevicePluginOptions(ctx, &api.Empty{}); err != nil {
		conn.Close()
		return nil, fmt.Errorf("calling the plugin back: %w", err)
	}
	m.mu.Lock()
	m.plugins[resource] = p
	m.registrations++
	m.mu.Unlock()
	r.run.workers.Go(func() {
		defer conn.Close()
		r.watch(resource, p)
		r.disconnect(resource)
	})
	return &api.Empty{}, nil
}

func (r *registrar) watch(resource string, p *plugin) {
	m := r.manager
	stream, err := p.ListAndWatch(r.run.ctx, &api.Empty{})
	if err != nil {
		return
	}
	for {
		response, err := stream.Recv()
		if err != nil {
			return
		}
		devices := map[string]deviceInfo{}
		for _, d := range response.GetDevices() {
			info := deviceInfo{healthy: d.GetHealth() == api.Healthy, numa: -1}
			for _, node := range d.GetTopology().GetNodes() {
				info.numa = node.GetID()
			}
			devices[d.GetID()] = info
		}
		m.mu.Lock()
		if m.run == r.run {
			m.devices[resource] = devices
			_ = m.writeCheckpoint() // kubelet only logs this
		}
		m.mu.Unlock()
		m.opts.Changed()
	}
}

// disconnect drops the resource's newest plugin, whichever plugin's stream it was that ended: so does kubelet 1.34.
func (r *registrar) disconnect(resource string) {
	m := r.manager
	m.mu.Lock()
	if p := m.plugins[resource]; p != nil && m.run == r.run {
		delete(m.plugins, resource)
		p.conn.Close()
		m.markUnhealthy(resource)
	}
	m.mu.Unlock()
	m.opts.Changed()
}
