package fsm

// IsPrunable reports whether the record is a denial or a replay. Neither changes a balance, so no
// limit restricts how many of them a caller can produce.
func (r *Record) IsPrunable() bool {
	return r.Change == nil && (!r.Decision.Verdict.Allowed || r.Decision.Replayed)
}

// precedingDenialsFields caches the Fields for small counts. A larger count allocates, which is
// amortized over the records that it counts.
var precedingDenialsFields = func() (fields [1024]Fields) {
	for count := range fields {
		fields[count] = Fields("").WithInt(FieldPrecedingDenials, int64(count))
	}
	return fields
}()

// countPrunable sets FieldPrecedingDenials on an allowed decision or a settlement to the number of
// prunable records since the previous one, if that is nonzero. A verifier can then detect a pruned
// range that contains a non-prunable record, because the range is longer than the count.
func (s *State) countPrunable(record *Record) {
	switch fields, count := &record.Decision.Fields, s.prunableCount; {
	case s.view.Level < 2 || record.Change != nil:
	case record.IsPrunable():
		s.prunableCount++
	case count == 0:
	case *fields == "" && count < uint64(len(precedingDenialsFields)):
		*fields, s.prunableCount = precedingDenialsFields[count], 0
	default:
		*fields, s.prunableCount = fields.WithInt(FieldPrecedingDenials, int64(count)), 0
	}
}
