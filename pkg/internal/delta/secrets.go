package delta

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	hidden = "(hidden)"
	// maxSearched bounds the search of a line. Only half of that is shown of a longer one, since a secret is known by what follows it too.
	maxSearched = 8 << 10
)

// exposure is how much of a value may be shown.
type exposure byte

const (
	// open values are shown as they are.
	open exposure = iota
	// scrubbed values are shown up to where they look secret.
	scrubbed
	// private values are hidden, but for switches and the names of other things.
	private
	// sealed values are hidden, with all that is beneath them.
	sealed
)

var (
	// A secret's name has one of secretWords, or ends in one of secretEndings.
	secretWords   = strings.Fields("passw passphrase secret token credential private bearer cookie signature license licence")
	secretEndings = strings.Fields("key keys keydata keyid pass pwd pw pin auth authorization psk dsn salt hash users " +
		"hookurl connectionstring")
	// aboutEndings end the name of a setting that refers to a secret, or is about one.
	aboutEndings = strings.Fields("name names namespace ref refs file path dir mode type seconds ttl timeout expiration topologykey")
	// Any variable may hold a secret, so only those that look harmless by their name or their value are shown.
	harmlessVariable = regexp.MustCompile(`(?i)(?:level|mode|host|port|namespace|region|zone|cidr|timeout|interval)$`)
	harmlessValue    = regexp.MustCompile(`^(?i:true|false|yes|no|on|off|\d{0,3}(?:ms|[smh%]|[KMG]iB?)?)$`)

	// setting matches a word that a value may follow. One after a slash is part of a path or of an image's name.
	setting = regexp.MustCompile(`(/?)([\w.-]+)(?:\\?["']?\]?\s*[:=>(]\s*|["']?\s+|["']?,\s*)`)
	// secretPart matches from the start of what is secret wherever it stands: a URL's password or query,
	// the path of a chat's webhook, a key in PEM, or the credentials of a command such as curl. Its groups may be shown.
	secretPart = regexp.MustCompile(`(?i)(://)[^/@]*@|(://[^?]*\?).|(://\S*hooks?\b[^/\s]*/).|()-----BEGIN [A-Z ]*(?:KEY|PARAMETERS)|` +
		`((?:^|\s)(?:-u|--user)[\s=]*)[^\s:]+:|(^|[\s="'])[\w.-]+:[^\s/@:]+@(?:tcp\(|[a-z0-9.-]+(?:[/\s]|:\d{2,5}\b|$))`)
	// longWord is as long as a generated key or token.
	longWord   = regexp.MustCompile(`(sha256:)?(?:\b[a-z0-9]{6}\.[a-z0-9]{16}\b|[\w+/=-]{20,})`)
	bootstrap  = regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)
	secretKind = regexp.MustCompile(`kind\\?["']?\s*:\s*\\?["']?\w*Secret\b`)
	flagAlone  = regexp.MustCompile(`^--?[\w.-]+$`)
)

// squash makes API_KEY, api-key and apiKey one name.
func squash(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == '.' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func anyOf(words []string, found func(text, word string) bool, text string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return found(text, word) })
}

func namesSecret(name string) bool {
	name = squash(name)
	return (anyOf(secretWords, strings.Contains, name) || anyOf(secretEndings, strings.HasSuffix, name)) &&
		!anyOf(aboutEndings, strings.HasSuffix, name)
}

// holdsSecret reports whether a text has a key or a whole Secret in it, whose lines have no names to go by.
func holdsSecret(text string) bool {
	return strings.Contains(text, "PRIVATE KEY") || secretKind.MatchString(text)
}

// exposureOf decides about one field of a mapping, whose own exposure is given.
func exposureOf(parent map[string]any, key string, inherited exposure) exposure {
	kind, _ := parent["kind"].(string)
	name, named := parent["name"].(string)
	text, isText := parent[key].(string)
	has := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return parent[key] != nil })
	}
	switch {
	case inherited == sealed, key == "binaryData", key == "stringData", strings.HasSuffix(key, "/last-applied-configuration"),
		strings.HasSuffix(kind, "Secret") && !slices.Contains([]string{"apiVersion", "kind", "metadata", "type", "immutable", "name"}, key):
		return sealed
	case kind == "Secret" && key == "metadata":
		return private
	case key == "value" && named:
		if !namesSecret(name) && inherited < private && (harmlessVariable.MatchString(name) || isText && harmlessValue.MatchString(text)) {
			return scrubbed
		}
		return sealed
	case inherited == private:
		if isText && anyOf(aboutEndings, strings.HasSuffix, squash(key)) {
			return scrubbed
		}
		return private
	case key == "image" && isText && !strings.Contains(text, "://"), strings.HasSuffix(key, "KeyRef"), key == "key" && inherited == open:
		return open
	case key == "key" && has("operator", "effect", "path"), key == "users" && has("level"):
		// These are of a toleration, a selector, a volume or an audit rule.
		return scrubbed
	case namesSecret(key), key == "env" && !isList(parent[key]):
		return private
	}
	return scrubbed
}

func isList(value any) bool {
	_, is := value.([]any)
	return is
}

// awaitsSecret reports whether two items of a list are a flag such as --password and its value.
func awaitsSecret(previous, item any) bool {
	flag, _ := previous.(string)
	value, _ := item.(string)
	return !strings.HasPrefix(value, "--") && flagAlone.MatchString(flag) && namesSecret(flag)
}

// shown returns what may be shown of a scalar that is not a text of several lines.
func (n *node) shown() string {
	switch {
	case n.exposure == open, n.exposure == private && !n.isString && (n.value == "true" || n.value == "false"):
		return n.value
	case n.exposure >= private:
		return hidden
	}
	return scrubLine(n.value)
}

// scrubLine hides all from the first thing that looks secret, since nothing says where a secret ends.
func scrubLine(text string) string {
	if at := secretAt(text); at < len(text) {
		return text[:at] + hidden
	}
	return text
}

// secretAt returns where the secret in a line begins, or else its length. Each expression is slow, and
// runs only on a line that has what it needs.
func secretAt(text string) int {
	at := len(text)
	if len(text) > maxSearched {
		at, text = maxSearched/2, text[:maxSearched]
		for at > 0 && !utf8.RuneStart(text[at]) {
			at--
		}
	}
	if squashed := squash(text); anyOf(secretWords, strings.Contains, squashed) || anyOf(secretEndings, strings.Contains, squashed) {
		at = min(at, afterSecretName(text))
	}
	if strings.Contains(text, "://") || strings.Contains(text, "@") || strings.Contains(text, "-u") || strings.Contains(text, "-----") {
		if m := secretPart.FindStringSubmatchIndex(text); m != nil {
			at = min(at, slices.Max(m[2:]))
		}
	}
	if strings.ContainsAny(text, "0123456789") {
		at = min(at, generatedAt(text))
	}
	return at
}

func afterSecretName(text string) int {
	for _, m := range setting.FindAllStringSubmatchIndex(text, -1) {
		inPath := m[3] > m[2] && !strings.Contains(text[m[5]:m[1]], "=")
		if rest := text[m[1]:]; !inPath && namesSecret(text[m[4]:m[5]]) && rest != "true" && rest != "false" {
			return m[1]
		}
	}
	return len(text)
}

// generatedAt finds a word that looks like a generated key or token.
func generatedAt(text string) int {
	for _, m := range longWord.FindAllStringSubmatchIndex(text, -1) {
		word := text[m[0]:m[1]]
		if m[2] >= 0 || !looksRandom(word) && !bootstrap.MatchString(word) {
			continue
		}
		if name, _, isFlag := strings.Cut(word, "="); isFlag && strings.HasPrefix(name, "--") {
			return m[0] + len(name) + 1
		}
		return m[0]
	}
	return len(text)
}

// looksRandom tells a key from a long name or path by how often digits and letters take turns in it.
func looksRandom(word string) bool {
	turns := 0
	for i := 1; i < len(word); i++ {
		a, b := word[i-1], word[i]
		if isDigit(a) && isLetter(b) || isLetter(a) && isDigit(b) {
			turns++
		}
	}
	return turns >= 5
}

func isDigit(c byte) bool  { return c >= '0' && c <= '9' }
func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

// scrubText splits a text into lines. What is indented beneath a secret's name is hidden with it, and so is the line after a name
// that has no value yet.
func scrubText(text string) []line {
	var lines []line
	beneath, awaited := -1, false
	for whole := range strings.Lines(text) {
		content := strings.TrimSuffix(whole, "\n")
		rest := strings.TrimLeft(content, " \t")
		indent := len(content) - len(rest)
		l := line{whole, content}
		switch item := strings.TrimLeft(rest, `- "`); {
		case rest == "":
		case awaited, beneath >= 0 && (indent > beneath || indent == beneath && rest[0] == '-'):
			l.shown, awaited = content[:indent]+hidden, strings.HasSuffix(rest, `\`)
		case strings.HasPrefix(item, "value:"), strings.HasPrefix(item, `value":`):
			l.shown, beneath = content[:len(content)-len(item)]+"value: "+hidden, indent
		default:
			l.shown, beneath = scrubLine(content), -1
			bare := strings.TrimRight(rest, " \t\r:=\\\"',")
			last := bare[strings.LastIndexAny(bare, " \t\"'/")+1:]
			if awaited = namesSecret(last) && (bare != rest || flagAlone.MatchString(last)); awaited || l.shown != content {
				beneath = indent
			}
		}
		lines = append(lines, l)
	}
	return lines
}
