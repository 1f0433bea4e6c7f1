package dashboard

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync/atomic"
)

const (
	keyParameter = "key"
	cookieName   = "eyewall"
	// staticPath has the style, the script and the icons, which are the same for everyone.
	staticPath = "/static/"

	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; " +
		"base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types page"
)

// guard lets in one browser, and of that only the dashboard's own pages.
//
// Browsers send a host's cookies to all its ports, so any other program on loopback would be handed the session. The cookie
// is therefore for a path that such a program does not know.
type guard struct {
	// home is the page that the key leads to.
	base, home, key, session string
	spent                    atomic.Bool
	refuse                   func(w http.ResponseWriter, code int, title, text string)
}

func newGuard(base, home string, refuse func(http.ResponseWriter, int, string, string)) *guard {
	return &guard{base: base, home: home, key: rand.Text(), session: rand.Text(), refuse: refuse}
}

func (g *guard) around(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store",
			"Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin",
			// Under no-referrer, our own forms would send the origin "null".
			"Referrer-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		cookie, _ := r.Cookie(cookieName)
		inside := cookie != nil && same(cookie.Value, g.session)
		switch key := r.URL.Query().Get(keyParameter); {
		// Any port will do, since ssh may forward another. A name that a stranger has pointed at loopback will not.
		case !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "The dashboard answers only at a loopback address. Use the URL that `ctl dashboard` printed.", http.StatusForbidden)
		case !fromOurOwnPage(r):
			http.Error(w, "The dashboard does not answer other sites. Paste its URL into the address bar.", http.StatusForbidden)
		case strings.HasPrefix(path.Clean(r.URL.Path), staticPath):
			w.Header().Set("Cache-Control", "max-age=300")
			http.FileServerFS(files).ServeHTTP(w, r)
		case key != "" && r.Method == http.MethodGet && (inside || same(key, g.key)):
			g.admit(w, r, inside)
		case inside:
			next.ServeHTTP(w, r)
		default:
			g.refuse(w, http.StatusForbidden, "This browser has no key", "Open the whole URL that `ctl dashboard` printed as it started.")
		}
	})
}

// admit trades the key for a cookie, and takes it out of the address bar.
func (g *guard) admit(w http.ResponseWriter, r *http.Request, inside bool) {
	if !inside && g.spent.Swap(true) {
		g.refuse(w, http.StatusForbidden, "This key has been used", "A key lets one browser in. Run `ctl dashboard` again for a new one. "+
			"If it was not you who used this one, stop that command now.")
		return
	}
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: g.session, Path: g.base, HttpOnly: true, SameSite: http.SameSiteStrictMode})
	http.Redirect(w, r, g.home, http.StatusSeeOther)
}

// fromOurOwnPage also passes what the user typed. Whatever acts must name its origin.
func fromOurOwnPage(r *http.Request) bool {
	origin, reads := r.Header.Get("Origin"), r.Method == http.MethodGet || r.Method == http.MethodHead
	return (origin == "http://"+r.Host || origin == "" && reads) &&
		slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site"))
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
