package kind

// TakesTurns reports whether a kind works on hosts, and so has no change to undo or to leave standing.
func TakesTurns(name string) bool { return name == Drain || name == Uncordon || name == Reboot }
