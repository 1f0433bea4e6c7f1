package registries

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// requestLimit is as long as containerd waits for a connection.
	requestLimit = 30 * time.Second
	// One failure reverts a rollout, so a registry that is away is asked again for a while.
	awayPause = time.Second
	awayTries = 4
	awayLimit = 45 * time.Second
)

// Each error of this file completes a sentence that starts with a registry's name. None holds what the registry sent.
var (
	errUnreachable = errors.New("cannot be reached")
	errWantsLogin  = errors.New("wants a password; give its entry in `registries` a username and a password")
)

func loginPatiently(ctx context.Context, r *pb.Registry, unasked bool) (needsToken bool, err error) {
	began := time.Now()
	for try := 1; ; try++ {
		needsToken, err = login(ctx, r, unasked)
		if !errors.Is(err, errUnreachable) || try == awayTries || time.Since(began) > awayLimit || !watch.Sleep(ctx, awayPause) {
			return needsToken, err
		}
	}
}

// login goes as far as a pull does before it names an image. With unasked, the first request has the password.
// It reports whether the password had to be exchanged for a token.
func login(ctx context.Context, r *pb.Registry, unasked bool) (needsToken bool, err error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(r.GetCa())
	client := &http.Client{
		Timeout:   requestLimit,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
		// Where a redirect leads is no place for the password, and it proves that the registry is there.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	get := func(address string, withPassword bool) (status int, challenges []string, err error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return 0, nil, err
		}
		if withPassword {
			request.SetBasicAuth(r.GetUsername(), r.GetPassword())
		}
		response, err := client.Do(request)
		if err != nil {
			return 0, nil, explain(err)
		}
		_ = response.Body.Close()
		switch status = response.StatusCode; {
		case status >= http.StatusInternalServerError:
			err = fmt.Errorf("%w: %s answers %d; check that it is in service", errUnreachable, request.URL.Host, status)
		case status == http.StatusBadRequest && r.GetPlainHttp():
			err = errors.New("refuses plain HTTP; remove plainHTTP from its entry in `registries`")
		}
		return status, response.Header.Values("WWW-Authenticate"), err
	}

	api, hasPassword := registry.URL(r)+"/v2/", r.GetPassword() != ""
	status, challenges, err := get(api, unasked && hasPassword)
	tokens := tokenService(challenges)
	switch {
	case err != nil, status != http.StatusUnauthorized && (status != http.StatusForbidden || !unasked):
		return false, err
	case !hasPassword && tokens == nil:
		return false, errWantsLogin
	case !hasPassword:
		return false, nil
	case tokens != nil && tokens.Scheme != "https":
		return false, errors.New("asks for its password to be sent without TLS; give its token service an https address")
	case tokens != nil:
		status, _, err = get(tokens.String(), true)
	case !unasked:
		status, _, err = get(api, true)
	}
	if err == nil && (status == http.StatusUnauthorized || status == http.StatusForbidden) {
		err = fmt.Errorf("refuses the password of %q (%d); correct its entry in `registries`", r.GetUsername(), status)
	}
	return tokens != nil, err
}

var challengeParameter = regexp.MustCompile(`(\w+)\s*=\s*(?:"([^"]*)"|([^\s,]*))`)

// tokenService returns where a Bearer challenge says that tokens come from, or nil if there is none.
func tokenService(challenges []string) *url.URL {
	for _, challenge := range challenges {
		scheme, rest, _ := strings.Cut(strings.TrimSpace(challenge), " ")
		parameters := map[string]string{}
		for _, match := range challengeParameter.FindAllStringSubmatch(rest, -1) {
			parameters[strings.ToLower(match[1])] = match[2] + match[3]
		}
		realm, err := url.Parse(parameters["realm"])
		if !strings.EqualFold(scheme, "bearer") || err != nil || realm.Host == "" {
			continue
		}
		if query := realm.Query(); parameters["service"] != "" {
			query.Set("service", parameters["service"])
			realm.RawQuery = query.Encode()
		}
		return realm
	}
	return nil
}

func explain(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		if err = urlErr.Err; urlErr.Timeout() {
			err = errors.New("timed out")
		}
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return errors.New("has a certificate from a CA that this host does not trust; give that CA in its entry in `registries`")
	}
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("has a certificate that is not valid (%w); check its name in `registries`, and the certificate", invalid.Err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return errors.New("has no TLS; give it an entry in `registries` with plainHTTP: true")
	}
	return fmt.Errorf("%w (%w); check its name, and if the runtime uses a proxy, give nodelet the same HTTPS_PROXY", errUnreachable, err)
}
