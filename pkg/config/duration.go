package config

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var days = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(\d.*)?$`)

// maxDayDigits is far more than a duration can hold.
const maxDayDigits = 100

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// String returns d without trailing zero units, as in "720h" or "1h30m".
func (d Duration) String() string {
	s := d.Std().String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what time.ParseDuration does, and a leading count of 24-hour days, as in "1d12h".
func (d *Duration) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	if m := days.FindStringSubmatch(s); m != nil && len(m[1]) <= maxDayDigits {
		// Repeating the hours leaves fractions and overflow to the standard parser.
		s = strings.Repeat(m[1]+"h", 24) + m[2]
	}
	parsed, err := time.ParseDuration(s)
	if err != nil {
		return fmt.Errorf("%s is not a duration; write a number with a unit of s, m, h or d, such as 90s, 1h30m or 30d", shown(string(text)))
	}
	*d = Duration(parsed)
	return nil
}
