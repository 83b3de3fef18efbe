package admission

// ExhaustDecompressionSlots makes every compressed body wait until its deadline.
func (c *Controller) ExhaustDecompressionSlots() {
	for range maxConcurrentDecompressions {
		c.decompressionSlots <- struct{}{}
	}
}
