package api

import (
	"fmt"
	"slices"
)

const maxPage = 500

type pageRequest interface {
	GetPageSize() uint32
	GetPageToken() string
}

// page cuts one page from items, which are sorted by key. The token is the last key given out, so
// an item that stays is listed once, whatever else comes and goes.
func page[T any](items []T, request pageRequest, key func(T) string) (rest []T, next string) {
	start := slices.IndexFunc(items, func(item T) bool { return key(item) > request.GetPageToken() })
	if start < 0 {
		return nil, ""
	}
	size := int(request.GetPageSize())
	if size == 0 || size > maxPage {
		size = maxPage
	}
	if items = items[start:]; len(items) <= size {
		return items, ""
	}
	return items[:size], key(items[size-1])
}

// numberKey is a key for page that sorts as the number does.
func numberKey[N uint32 | uint64](number N) string { return fmt.Sprintf("%020d", number) }
