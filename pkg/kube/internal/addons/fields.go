package addons

// fieldState is what is known of others' writes to an object's fields.
type fieldState struct{}

func (w *worker) fights() []string { return nil }
