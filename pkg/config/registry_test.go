package config

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

func registryFiles(t *testing.T) map[string]string {
	cert, key, err := pki.NewAuthority("registry", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return map[string]string{
		"ca.pem": string(cert), "noted.pem": "# ours\n" + strings.ReplaceAll(string(cert), "\n", "\r\n"), "pair.pem": string(cert) + string(key),
		"cut.pem": string(cert) + string(cert[:100]), "password": secret + "\r\n", "empty": "\n", "long": strings.Repeat(secret, 2000),
	}
}

func TestRegistriesAreReadFromFilesAndHaveOneSpelling(t *testing.T) {
	files := registryFiles(t)
	c, err := loadWith(minimal+`registries:
- {name: "R.example:5000/", caFile: noted.pem, username: u, passwordFile: password, mirrors: []}
- {name: docker.io, mirrors: ["R.example:5000/hub/", "[fd00::1]:5000", localhost]}
`, files)
	if err != nil {
		t.Fatal(err)
	}
	wantSame(t, c, mustLoad(t, minimal+fmt.Sprintf(`registries:
- {name: docker.io, mirrors: ["r.example:5000/hub", "[fd00::1]:5000", localhost]}
- {name: "r.example:5000", ca: %q, username: u, password: %s}
`, files["ca.pem"], secret)))
	wantRoundTrips(t, c)
	wantSame(t, mustLoad(t, minimal+"registries: []"), mustLoad(t, minimal))
}

func TestMistakesInRegistries(t *testing.T) {
	files := registryFiles(t)
	for entry, want := range map[string]string{
		`{mirrors: [a.example]}`:                                           "name: is required",
		`{name: "https://r.example"}`:                                      "name: has a scheme",
		`{name: "u:hunter2@r.example"}`:                                    "name: is not a registry",
		`{name: registry}`:                                                 "name: is not a registry",
		`{name: "*.example"}`:                                              "name: is not a registry",
		`{name: "../.."}`:                                                  "name: is not a registry",
		`{name: "r.example\"\nx"}`:                                         "name: is not a registry",
		`{name: r.example/team}`:                                           "name: has a path",
		`{name: "r.example:0"}`:                                            "name: has no valid port",
		`{name: "r.example:65536"}`:                                        "name: has no valid port",
		`{name: index.docker.io}`:                                          "name: is not what runtimes call Docker Hub",
		`{name: r.example}, {name: R.example}`:                             "is also used by registries[0]",
		`{name: r.example, mirrors: [r.example]}`:                          "mirrors[0]: is the registry itself",
		`{name: r.example, mirrors: [m.example, m.example/]}`:              "mirrors[1]: is listed twice",
		`{name: r.example, mirrors: [m.example/v2/hub]}`:                   "mirrors[0]: has the /v2",
		`{name: r.example, mirrors: [m.example/../x]}`:                     "mirrors[0]: is not a registry",
		`{name: r.example, mirrors: ["http://u:hunter2@m.example"]}`:       "mirrors[0]: has a scheme",
		`{name: r.example, ca: hunter2}`:                                   "ca: must hold certificates",
		`{name: r.example, caFile: pair.pem}`:                              "caFile: must hold certificates",
		`{name: r.example, caFile: cut.pem}`:                               "caFile: must hold certificates",
		`{name: r.example, caFile: empty}`:                                 "is empty",
		`{name: r.example, password: hunter2}`:                             "has a password and no username",
		`{name: r.example, username: u}`:                                   "has a username and no password",
		`{name: r.example, username: "u:hunter2", password: hunter2}`:      "username: has a colon",
		`{name: r.example, username: u, passwordFile: empty}`:              "is empty",
		`{name: r.example, username: u, passwordFile: long}`:               "passwordFile: is larger",
		`{name: r.example, username: u, passwordFile: absent}`:             "passwordFile: cannot read",
		`{name: r.example, username: u, password: [hunter2]}`:              "password: must be a single value",
		`{name: r.example, username: u, password: a, passwordFile: empty}`: "passwordFile: cannot be combined",
		`{name: r.example, username: u, password: a, plainHTTP: true}`:     "plainHTTP: would leave",
	} {
		t.Run(entry, func(t *testing.T) {
			_, err := loadWith(minimal+"registries: ["+entry+"]", files)
			wantErrors(t, err, "c.yaml:3…"+want)
		})
	}
}

func TestARegistrysPasswordIsSetByNameAndNeverShown(t *testing.T) {
	const path = "registries.r.example:5000"
	none := mustLoad(t, minimal)
	first, err := Set(none, []string{path + ".username=u", path + ".password=" + secret})
	if err != nil {
		t.Fatal(err)
	}
	second, err := Set(first, []string{path + ".password=" + secret + "b"})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := Diff(first, second), []Change{{path + ".password", "(hidden)", "(hidden, changed)"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	redacted, hidden := first.Redacted()
	if shown := fmt.Sprint(Diff(none, first), Diff(first, none), string(redacted.JSON())); strings.Contains(shown, secret) {
		t.Errorf("the password is in %s", shown)
	}
	header := base64.StdEncoding.EncodeToString([]byte("u:" + secret))
	if !slices.Equal(hidden, []string{secret, header}) || first.Registries[0].Password != secret {
		t.Errorf("hid %q, and left %v", hidden, first.Registries)
	}
	removed, err := Set(second, []string{path + "=null"})
	if err != nil {
		t.Fatal(err)
	}
	wantSame(t, removed, none)
}
