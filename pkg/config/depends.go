package config

func (l *loader) checkDependencies(*Cluster) {}
