package daemon

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/journal"
)

// configured is the config in force, and how the files on disk stand.
type configured struct {
	// settings are the defaults unless valid is set.
	settings *config.Settings
	valid    bool
	// err says why the files on disk are not what is in force.
	err error
	// changed is set, from any goroutine, when the files are worth reading again.
	changed atomic.Bool
}

func (c *configured) errors() []string {
	if c.err == nil || c.absent() {
		return nil
	}
	return strings.Split(c.err.Error(), "\n")
}

// absent is true on a node that has never been given a config.
func (c *configured) absent() bool { return !c.valid && errors.Is(c.err, config.ErrNoConfig) }

// watchConfig runs until the daemon stops. While the files cannot be watched, it has them read at each resync.
func (d *daemon) watchConfig() {
	changed := func() {
		d.config.changed.Store(true)
		d.wake()
	}
	for warned := false; ; warned = true {
		if err := config.Watch(d.life, d.ConfigPath, changed); err != nil && !warned {
			d.Log.Warn(fmt.Sprintf("cannot watch the config, so a change takes up to %s to be noticed: %v", resync, err))
		}
		select {
		case <-d.life.Done():
			return
		case <-d.Clock.After(resync):
			changed()
		}
	}
}

func readConfig(path string, options config.ReadOptions) (*config.Settings, []config.Source, error) {
	sources, err := config.Read(path, options)
	if err != nil {
		return nil, nil, err
	}
	settings, err := config.Parse(sources)
	return settings, sources, err
}

// lastValid returns the journal's config, or else the defaults.
func lastValid(state journal.State) (settings *config.Settings, found bool) {
	settings, err := config.Parse(state.Config)
	if err != nil {
		return config.Defaults(), false
	}
	return settings, true
}

// keepsMainFile refuses drop-ins whose config.toml has vanished. The gates that it set would be gone at once, with no stale_after.
func (d *daemon) keepsMainFile(sources []config.Source) error {
	isMain := func(source config.Source) bool { return source.Name == d.ConfigPath }
	if slices.ContainsFunc(d.state().Config, isMain) && !slices.ContainsFunc(sources, isMain) {
		return fmt.Errorf("%s is gone, and only its drop-ins are left; put it back, with no more than a comment in it if you mean that", d.ConfigPath)
	}
	return nil
}

// loadConfig reads the files. Unless they are valid, the last valid config stays in force.
func (d *daemon) loadConfig() {
	c := &d.config
	settings, sources, err := readConfig(d.ConfigPath, config.ReadOptions{RequireOwner: true})
	if err == nil {
		err = d.keepsMainFile(sources)
	}
	c.err = err
	if err != nil {
		if c.settings == nil {
			c.settings, c.valid = lastValid(d.journal.State)
		}
		return
	}
	c.settings, c.valid = settings, true
	if slices.Equal(sources, d.journal.State.Config) {
		return
	}
	message := ""
	if before, _ := lastValid(d.journal.State); before.Hash != settings.Hash {
		message = fmt.Sprintf("config %s is in force", settings.Hash)
		d.Log.Info(message)
	}
	d.journal.Note(message, func(s *journal.State) { s.Config = sources })
}
