package config

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
)

// digest stands for the values of an object.
type digest [sha256.Size]byte

// digestOf takes a value of JSON. It copies no text, since aliases can repeat a long one thousands of times.
func digestOf(value any) digest {
	hash := sha256.New()
	w := bufio.NewWriterSize(hash, 512)
	// Writing to a hash cannot fail.
	head := func(kind byte, size int) {
		_, _ = w.Write(binary.AppendUvarint(append(w.AvailableBuffer(), kind), uint64(size)))
	}
	var write func(value any)
	write = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			head('{', len(value))
			for _, key := range sortedKeys(value) {
				write(key)
				write(value[key])
			}
		case []any:
			head('[', len(value))
			for _, item := range value {
				write(item)
			}
		case string:
			head('"', len(value))
			_, _ = w.WriteString(value)
		default:
			text := encodeJSON(value)
			head('=', len(text))
			_, _ = w.Write(text)
		}
	}
	write(value)
	_ = w.Flush()
	return digest(hash.Sum(nil))
}
