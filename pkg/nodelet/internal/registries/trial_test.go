package registries

import (
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
	"github.com/eyewall-k8s/eyewall/pkg/internal/runtimeconf"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestATrialNamesWhatIsWrongWithARegistry(t *testing.T) {
	password, token, public, bare, gone := newServer(t, basic, ""), newServer(t, tokens, ""), newServer(t, open, ""),
		newServer(t, plain, ""), newServer(t, open, "")
	gone.stop()
	wrong := func(r *pb.Registry) { r.Password = "wrong" }
	anonymous := func(r *pb.Registry) { r.Username, r.Password = "", "" }
	mirroring := func(r *pb.Registry) registry.Set { return registry.Set{r, public.entry(r.GetName())} }
	byName := func(r *pb.Registry) { r.Name = strings.Replace(r.GetName(), "127.0.0.1", "localhost", 1) }
	for name, tc := range map[string]struct {
		set  registry.Set
		want []string
	}{
		"a password":                    {registry.Set{password.entry()}, nil},
		"a mirror's password":           {mirroring(password.entry()), nil},
		"a password for a token":        {registry.Set{token.entry()}, nil},
		"a wrong password":              {registry.Set{with(password.entry(), wrong)}, []string{password.name, "refuses the password"}},
		"a mirror's wrong password":     {mirroring(with(password.entry(), wrong)), []string{"refuses the password"}},
		"a wrong password for a token":  {registry.Set{with(token.entry(), wrong)}, []string{"refuses the password"}},
		"a token for a mirror":          {mirroring(token.entry()), []string{"containerd 1.6.20~ds1 cannot"}},
		"no password, left to pods":     {registry.Set{with(password.entry(), anonymous)}, nil},
		"a mirror with no password":     {mirroring(with(password.entry(), anonymous)), []string{"wants a password"}},
		"another's CA":                  {registry.Set{{Name: public.name, Ca: token.ca}}, []string{"does not trust"}},
		"a name not in the certificate": {registry.Set{with(public.entry(), byName)}, []string{"not valid", "localhost"}},
		"no TLS":                        {registry.Set{{Name: bare.name}}, []string{"plainHTTP: true"}},
		"no TLS, as stated":             {registry.Set{bare.entry()}, nil},
		"TLS after all":                 {registry.Set{{Name: public.name, PlainHttp: true}}, []string{"remove plainHTTP"}},
		"a mirror that is away":         {mirroring(gone.entry()), []string{"cannot be reached", "refused"}},
		"away behind its mirror":        {registry.Set{gone.entry(public.name)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runtime := runtimeconf.Settings{Runtime: runtimeconf.Containerd, Version: "1.6.20~ds1"}
			wantError(t, tryHost(t.Context(), tc.set, tc.set[0].GetName(), runtime), tc.want...)
		})
	}
}

func TestOnlyWhatChangesIsTried(t *testing.T) {
	login := func(name, password string, mirrors ...string) *pb.Registry {
		return &pb.Registry{Name: name, Password: password, Mirrors: mirrors}
	}
	was := registry.Set{login("a", "1"), login("hub", "", "m/hub")}
	for i, tc := range []struct {
		now  registry.Set
		want []string
	}{
		{was, nil},
		{nil, nil},
		{registry.Set{login("a", "2"), was[1]}, []string{"a"}},
		{registry.Set{was[0], login("hub", "", "m/hub", "n", "a")}, []string{"a", "n"}},
		{registry.Set{login("a", "1", "m"), was[1]}, []string{"a"}},
		{registry.Set{was[0], was[1], login("m", "1"), login("quay", "", "m/quay")}, []string{"m"}},
	} {
		if got := changedHosts(was, tc.now); !slices.Equal(got, tc.want) {
			t.Errorf("%d: got %q, want %q", i, got, tc.want)
		}
	}
}

func FuzzAChallengeGivesAnAddressOrNothing(f *testing.F) {
	f.Add(`Bearer realm="https://auth.example/token?a=b",service="r, x"`)
	f.Add(`Basic realm="https://auth.example"`)
	f.Add(`bearer realm=/token`)
	f.Fuzz(func(t *testing.T, challenge string) {
		bearer := strings.HasPrefix(strings.ToLower(strings.TrimSpace(challenge)), "bearer ")
		if got := tokenService([]string{challenge}); got != nil && (got.Host == "" || !bearer) {
			t.Errorf("got %v", got)
		}
	})
}
