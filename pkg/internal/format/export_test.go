package format

// Since is the table of fields.
var Since = since

// SettingPaths lists the table of settings.
func SettingPaths() (paths []string) {
	for _, setting := range settings {
		paths = append(paths, setting.path)
	}
	return paths
}
