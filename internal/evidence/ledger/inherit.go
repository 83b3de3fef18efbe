package ledger

// InheritTree continues the Merkle tree of another cluster from its resume point. The earlier records are not
// copied, and are treated as pruned.
func (l *Ledger) InheritTree(encodedPoint []byte) error {
	point, err := parseResumePoint(encodedPoint)
	if err != nil {
		return err
	}
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	l.finalizeSegment()
	l.state.Floor = point.frontier.End
	l.resumeAt(point)
	l.mu.Unlock()
	return l.saveState()
}
