// Package remedy keeps an error's fix apart from its cause, for reports that show them apart.
package remedy

// Error is a problem that the host's operator can fix.
type Error struct{ Cause, Fix string }

func (e *Error) Error() string { return e.Cause + ": " + e.Fix }
