package plancache

// Recompile compiles the plans again, after something that Options.Compile reads has changed. After an
// error, the old plan stays in use. Plans for records that name their own schemas are compiled when
// they are next needed.
func (c *Cache) Recompile() error {
	c.refreshMu.Lock()
	defer c.refreshMu.Unlock()
	if old := c.current.Load(); old != nil {
		p := c.compile(old.schema)
		if p.err != nil {
			return p.err
		}
		c.current.Store(p)
		c.rejected = nil
	}
	c.versionsMu.Lock()
	defer c.versionsMu.Unlock()
	// A plan that is being compiled now is stored in the old map.
	c.versions = map[Classes]*plan{}
	return nil
}
