package conformance

import (
	"slices"
	"strings"
	"testing"
)

func TestImagesFollowTheSuitesList(t *testing.T) {
	recipes := map[string]standIn{"agnhost": {trees: []*tree{newTree("").text("/file", "text")}}}
	built, fromLab, err := images([]string{
		"registry.k8s.io/e2e-test-images/agnhost:1", "registry.k8s.io/e2e-test-images/agnhost:2", "registry.k8s.io/pause:3",
		"registry.k8s.io/e2e-test-images/perl:5", "private.test/agnhost:3",
	}, recipes)
	if err != nil {
		t.Fatal(err)
	}
	tags := map[string]string{}
	for tag, image := range built {
		id, err := image.ConfigName()
		if err != nil {
			t.Fatal(err)
		}
		tags[tag.TagStr()] = id.String()
	}
	if len(tags) != 2 || tags["1"] == "" || tags["2"] == "" || tags["1"] == tags["2"] {
		t.Errorf("built %v, want the tags 1 and 2 as different images", tags)
	}
	if want := []string{"registry.k8s.io/pause:3"}; !slices.Equal(fromLab, want) {
		t.Errorf("left %v to the lab, want %v", fromLab, want)
	}
}

func TestAMissingProgramIsNamed(t *testing.T) {
	recipes := map[string]standIn{"nginx": {trees: []*tree{newTree(t.TempDir()).program("/usr/sbin/nginx")}}}
	if _, _, err := images([]string{"registry.k8s.io/nginx:1"}, recipes); err == nil || !strings.Contains(err.Error(), "have no nginx") {
		t.Errorf("got %v, want an error that names nginx", err)
	}
}
