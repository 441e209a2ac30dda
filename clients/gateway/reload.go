package gateway

// use puts a config in force for new requests, and ends those whose keys it lacks.
func (g *Gateway) use(config *Config) error {
	for _, u := range config.upstreams {
		if err := u.readSecret(); err != nil {
			return err
		}
	}
	g.config.Store(config)
	g.keys.Replace(config.keys)
	return nil
}

// reload reads the config file again. After an error, nothing has changed.
func (g *Gateway) reload() error {
	old := g.config.Load()
	config, err := LoadConfig(old.path)
	if err != nil {
		return err
	}
	if config.MaxBuffered != old.MaxBuffered || config.MaxInFlightMiB != old.MaxInFlightMiB {
		g.log.Warn("max_buffered_requests and max_in_flight_mib change only at the next start")
		config.MaxBuffered = old.MaxBuffered
		config.MaxInFlightMiB = old.MaxInFlightMiB
	}
	return g.use(config)
}
