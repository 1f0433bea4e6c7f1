package config

import "testing"

func TestExampleLoads(t *testing.T) {
	data, err := Example("", "")
	if err != nil {
		t.Fatal(err)
	}
	c, err := Load(data, Options{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Load(c.YAML(), Options{}); err != nil {
		t.Fatal(err)
	}
	t.Logf("%s", c.YAML())
}
